#include "data/sources/voc_file.h"

#include <expat.h>

#include <cmath>
#include <map>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace octavo {
namespace {

class VocParser {
 public:
  explicit VocParser(Path path)
      : path_(std::move(path)), parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const char* name, const char**) {
          static_cast<VocParser*>(self)->Open(name);
        },
        [](void* self, const char*) { static_cast<VocParser*>(self)->Close(); });
    XML_SetCharacterDataHandler(parser_.get(), [](void* self, const char* text, int length) {
      static_cast<VocParser*>(self)->text_.append(text, length);
    });
  }

  absl::StatusOr<VocFile> Parse(const std::string& text) && {
    if (XML_Parse(parser_.get(), text.data(), static_cast<int>(text.size()), XML_TRUE) !=
        XML_STATUS_OK)
      Fail(absl::StrFormat("it is not valid XML: %s. Fix it, and save it as UTF-8.",
                           XML_ErrorString(XML_GetErrorCode(parser_.get()))));
    RETURN_IF_ERROR(status_);
    return std::move(file_);
  }

 private:
  void Fail(const std::string& cause) {
    status_.Update(
        BadInput("%s:%d: %s", path_.string(), XML_GetCurrentLineNumber(parser_.get()), cause));
    XML_StopParser(parser_.get(), XML_FALSE);
  }

  void Open(const char* name) {
    constexpr size_t kDeepest = 64;
    open_.emplace_back(name);
    text_.clear();
    if (open_[0] != "annotation")
      Fail("its outermost element is not <annotation>. Move it out of the folder.");
    if (open_.size() > kDeepest) Fail("it is nested more than 64 levels deep. Fix it.");
  }

  void Close() {
    const std::string place = absl::StrJoin(open_.begin() + 1, open_.end(), "/");
    const std::string text(absl::StripAsciiWhitespace(text_));
    open_.pop_back();
    if (place == "filename") file_.image = text;
    if (place == "source/database") file_.is_from_labelling_tool = text == "Unknown";
    if (place == "size/width") file_.width = SideOf(text);
    if (place == "size/height") file_.height = SideOf(text);
    if (place.starts_with("object/")) fields_[place.substr(place.find('/') + 1)] = text;
    if (place == "object") AddObject();
  }

  static int SideOf(const std::string& text) {
    double side = 0;
    return absl::SimpleAtod(text, &side) && side > 0 && side < 1e9 ? static_cast<int>(side) : 0;
  }

  void AddObject() {
    constexpr size_t kMostObjects = 10'000;
    const auto corner = [&](const std::string& name) {
      double number = 0;
      if (!absl::SimpleAtod(fields_["bndbox/" + name], &number) || !(std::abs(number) < 1e9))
        Fail("the object that ends here has no number in <bndbox> as <" + name +
             ">. Give each object a box.");
      return number;
    };
    if (fields_["name"].empty()) Fail("the object that ends here has no <name>. Add its class.");
    const std::string difficult = absl::AsciiStrToLower(fields_["difficult"]);
    file_.objects.push_back({fields_["name"], difficult == "1" || difficult == "true",
                             corner("xmin"), corner("ymin"), corner("xmax"), corner("ymax")});
    if (file_.objects.size() > kMostObjects)
      Fail("it is past the limit of 10,000 objects. Cut the image into tiles.");
    fields_.clear();
  }

  Path path_;
  std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser_;
  std::vector<std::string> open_;  // The elements around the parser's place.
  std::string text_;
  std::map<std::string, std::string> fields_;  // Of the current object, by their paths in it.
  VocFile file_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<VocFile> VocFile::Read(const Path& path) {
  constexpr int64_t kLargest = 64 << 20;
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLargest));
  return VocParser(path).Parse(text);
}

bool IsXml(const Path& path) { return absl::AsciiStrToLower(path.extension().string()) == ".xml"; }

}  // namespace octavo
