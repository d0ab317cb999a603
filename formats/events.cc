#include "formats/events.h"

#include <bit>

#include "proto/event.pb.h"

namespace octavo {
namespace {

template <class T>
std::string LittleEndian(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// `bytes` and their masked CRC-32C.
std::string WithCrc(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return bytes + LittleEndian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

std::string Record(const pb::Event& event) {
  const std::string payload = event.SerializeAsString();
  return WithCrc(LittleEndian<uint64_t>(payload.size())) + WithCrc(payload);
}

}  // namespace

std::string FirstEventRecord(double time) {
  pb::Event event;
  event.set_wall_time(time);
  event.set_file_version("brain.Event:2");
  return Record(event);
}

std::string ScalarsRecord(double time, int64_t step, const std::map<std::string, double>& scalars) {
  pb::Event event;
  event.set_wall_time(time);
  event.set_step(step);
  for (const auto& [tag, value] : scalars) {
    pb::Event::Summary::Scalar& scalar = *event.mutable_summary()->add_scalars();
    scalar.set_tag(tag);
    scalar.set_value(static_cast<float>(value));
  }
  return Record(event);
}

}  // namespace octavo
