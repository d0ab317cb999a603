#pragma once

#include <cudnn.h>

#include <memory>
#include <string>
#include <vector>

#include "base/status.h"

namespace octavo {

inline absl::Status CudnnStatus(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  char detail[512] = {};
  cudnnGetLastErrorString(detail, sizeof detail);
  return absl::InternalError(absl::StrFormat("cuDNN: %s; %s", cudnnGetErrorString(status), detail));
}

// An object of cuDNN's graph API. Copies share it. It keeps those that it refers to alive, and
// remembers the first failure among them all.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    status_ = CudnnStatus(cudnnBackendCreateDescriptor(type, &made));
    raw_.reset(made, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }
  const absl::Status& status() const { return status_; }

  template <class T>
  Descriptor& SetAll(Name name, Type type, const std::vector<T>& values) {
    if (status_.ok())
      status_ = CudnnStatus(
          cudnnBackendSetAttribute(raw(), name, type, std::ssize(values), values.data()));
    return *this;
  }
  template <class T>
  Descriptor& Set(Name name, Type type, T value) {
    return SetAll(name, type, std::vector<T>{value});
  }
  Descriptor& SetInts(Name name, const std::vector<int64_t>& values) {
    return SetAll(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& SetText(Name name, const std::string& text) {
    if (status_.ok())
      status_ = CudnnStatus(
          cudnnBackendSetAttribute(raw(), name, CUDNN_TYPE_CHAR, std::ssize(text), text.c_str()));
    return *this;
  }
  Descriptor& SetParts(Name name, const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> raws;
    for (const Descriptor& part : parts) {
      status_.Update(part.status_);
      raws.push_back(parts_.emplace_back(part).raw());
    }
    return SetAll(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws);
  }
  Descriptor& Finalize() {
    if (status_.ok()) status_ = CudnnStatus(cudnnBackendFinalize(raw()));
    return *this;
  }

  // Fills `values`, and cuts it to what there was. Descriptors must have been created beforehand.
  template <class T>
  absl::Status Get(Name name, Type type, std::vector<T>& values) const {
    RETURN_IF_ERROR(status_);
    int64_t count = 0;
    RETURN_IF_ERROR(CudnnStatus(
        cudnnBackendGetAttribute(raw(), name, type, std::ssize(values), &count, values.data())));
    values.resize(std::min(count, std::ssize(values)));
    return absl::OkStatus();
  }
  template <class T>
  absl::StatusOr<T> GetOne(Name name, Type type) const {
    std::vector<T> values(1);
    RETURN_IF_ERROR(Get(name, type, values));
    if (values.empty()) return absl::InternalError("cuDNN: an attribute has no value");
    return values[0];
  }
  absl::StatusOr<std::string> GetText(Name name) const {
    RETURN_IF_ERROR(status_);
    int64_t size = 0;
    RETURN_IF_ERROR(
        CudnnStatus(cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_CHAR, 0, &size, nullptr)));
    std::vector<char> text(size);
    RETURN_IF_ERROR(Get(name, CUDNN_TYPE_CHAR, text));
    return std::string(text.begin(), text.end());
  }
  absl::StatusOr<std::vector<Descriptor>> GetParts(Name name, cudnnBackendDescriptorType_t type,
                                                   int most) const {
    std::vector<Descriptor> parts;
    std::vector<cudnnBackendDescriptor_t> raws(most);
    for (cudnnBackendDescriptor_t& raw : raws) raw = parts.emplace_back(type).raw();
    RETURN_IF_ERROR(Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws));
    parts.erase(parts.begin() + std::ssize(raws), parts.end());
    for (Descriptor& part : parts) part.parts_.push_back(*this);
    return parts;
  }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> raw_;
  absl::Status status_;
};

}  // namespace octavo
