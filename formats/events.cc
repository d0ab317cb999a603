#include "formats/events.h"

#include <bit>
#include <cstring>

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

std::string ScalarsRecord(double time, int64_t step, const Scalars& scalars) {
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

std::map<int64_t, Scalars> ReadScalars(std::string_view file) {
  constexpr size_t kHeader = 12, kFrame = 16;
  std::map<int64_t, Scalars> steps;
  for (uint64_t size = 0; file.size() >= kFrame; file.remove_prefix(kFrame + size)) {
    std::memcpy(&size, file.data(), sizeof size);
    pb::Event event;
    if (size > file.size() - kFrame ||
        !event.ParseFromString(std::string(file.substr(kHeader, size))) ||
        !file.starts_with(Record(event)))
      break;
    for (const pb::Event::Summary::Scalar& scalar : event.summary().scalars())
      steps[event.step()][scalar.tag()] = scalar.value();
  }
  return steps;
}

}  // namespace octavo
