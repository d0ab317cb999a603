// Requests through libcurl. They follow redirects, and take proxies from the environment.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace octavo {

struct HttpRequest {
  std::string url;
  std::string token;       // It goes to the URL's own host only.
  double timeout_seconds;  // For a connection, and for a transfer that has stalled.
};

struct HttpReply {
  int64_t code = 0;
  // By their names in lower case. Of a header that several redirects have sent, the last.
  std::map<std::string, std::string> headers;
};

// Both return an Unavailable error if no reply comes.
absl::StatusOr<HttpReply> HttpHead(const HttpRequest& request);
// Gives the body to `take`, piece by piece. A reply that is no success is an error too.
absl::Status HttpGet(const HttpRequest& request,
                     absl::FunctionRef<absl::Status(std::string_view)> take);

}  // namespace octavo
