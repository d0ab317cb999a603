#include "formats/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <memory>

#include "absl/strings/ascii.h"

namespace octavo {
namespace {

using CurlHandle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;
// Returns whether the transfer is to go on.
using Receiver = std::function<bool(std::string_view)>;

size_t Receive(char* bytes, size_t /*one*/, size_t count, void* receiver) {
  return (*static_cast<Receiver*>(receiver))({bytes, count}) ? count : 0;
}

CurlHandle NewTransfer(const HttpRequest& request) {
  constexpr int64_t kMostRedirects = 10;
  constexpr double kLongestWait = 86'400;
  const int64_t seconds = std::llround(std::clamp(request.timeout_seconds, 1.0, kLongestWait));
  CurlHandle curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "octavo/" OCTAVO_VERSION);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_MAXREDIRS, kMostRedirects);
  curl_easy_setopt(curl.get(), CURLOPT_REDIR_PROTOCOLS_STR,
                   request.url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 1L);
  if (const char* certificates = std::getenv("SSL_CERT_FILE"))
    curl_easy_setopt(curl.get(), CURLOPT_CAINFO, certificates);
  if (!request.token.empty()) {
    curl_easy_setopt(curl.get(), CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl.get(), CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  return curl;
}

absl::Status Perform(const CurlHandle& curl) {
  char detail[CURL_ERROR_SIZE] = "";
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, detail);
  const CURLcode code = curl_easy_perform(curl.get());
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, nullptr);
  if (code == CURLE_OK) return absl::OkStatus();
  return absl::UnavailableError(detail[0] != '\0' ? detail : curl_easy_strerror(code));
}

}  // namespace

absl::StatusOr<HttpReply> HttpHead(const HttpRequest& request) {
  HttpReply reply;
  Receiver note_header = [&](std::string_view bytes) {
    const std::string line(bytes);
    if (const size_t colon = line.find(':'); colon != std::string::npos)
      reply.headers[absl::AsciiStrToLower(line.substr(0, colon))] =
          std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
    return true;
  };
  const CurlHandle curl = NewTransfer(request);
  curl_easy_setopt(curl.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_HEADERFUNCTION, Receive);
  curl_easy_setopt(curl.get(), CURLOPT_HEADERDATA, &note_header);
  RETURN_IF_ERROR(Perform(curl));
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &reply.code);
  return reply;
}

absl::Status HttpGet(const HttpRequest& request,
                     absl::FunctionRef<absl::Status(std::string_view)> take) {
  absl::Status taken;
  Receiver pass_on = [&](std::string_view bytes) { return (taken = take(bytes)).ok(); };
  const CurlHandle curl = NewTransfer(request);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &pass_on);
  const absl::Status performed = Perform(curl);
  return taken.ok() ? performed : taken;
}

}  // namespace octavo
