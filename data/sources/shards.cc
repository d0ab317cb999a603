// WebDataset's tar files. The files of a sample follow one another, and have the same name up to
// its first dot. The index says where each image lies, so samples are read in any order.
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/sources/listing.h"
#include "data/sources/shard_list.h"
#include "data/sources/tar_file.h"

namespace octavo {
namespace {

class ShardScanner {
 public:
  ShardScanner(const pb::Source::Shards& spec, const DataContext& context)
      : label_(spec.label()), context_(context), classes_(context.version) {}

  absl::StatusOr<pb::Index> Scan(const std::vector<Path>& shards) && {
    for (const Path& path : shards) {
      ASSIGN_OR_RETURN(archive_, InputFile::Open(path));
      RETURN_IF_ERROR(
          ForEachMember(archive_, [&](const TarMember& member) { return Add(member); }));
      RETURN_IF_ERROR(EndSample());
      pb::Index::Shard& shard = *index_.add_shards();
      shard.set_path(path);
      shard.set_bytes(archive_.size());
      shard.set_end(index_.labels_size());
    }
    if (index_.labels().empty())
      return BadInput("%s holds no .jpg or .png files. Name shards of images.", shards[0].string());
    if (without_image_ > 0)
      index_.add_notices(
          absl::StrFormat("The shards have %s without a JPEG or PNG image, left out.",
                          Counted(without_image_, "sample")));
    std::move(classes_).Finish(index_);
    return std::move(index_);
  }

 private:
  absl::Status Add(const TarMember& member) {
    const std::string name = Path(member.name).filename();
    if (IsHidden(name) || name.find('.') == std::string::npos) return absl::OkStatus();
    const size_t dot = member.name.size() - name.size() + name.find('.');
    if (member.name.substr(0, dot) != key_) RETURN_IF_ERROR(EndSample());
    key_ = member.name.substr(0, dot);
    const std::string extension = absl::AsciiStrToLower(member.name.substr(dot + 1));
    if (member.is_link)
      return BadInput(
          "%s has a link in place of a file. Make the shard again with `tar --dereference "
          "--hard-dereference`.",
          Where());
    const std::string last = extension.substr(extension.rfind('.') + 1);
    if (last == "jpg" || last == "jpeg" || last == "png") {
      if (last == extension && image_)
        return BadInput("%s has two images. Give each sample one.", Where());
      (last == extension ? image_ : further_image_) = member;
    }
    if (context_.labelled && (extension == label_ || extension == "json")) {
      ASSIGN_OR_RETURN(const std::string text, LabelIn(member, extension == "json"));
      if (extension != "json" || text_.empty()) text_ = text;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> LabelIn(const TarMember& member, bool is_json) const {
    constexpr int64_t kLongest = 1 << 16;
    std::string text;
    if (member.bytes <= kLongest) RETURN_IF_ERROR(archive_.Read(member.offset, member.bytes, text));
    if (is_json) {
      const auto fields = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
      const auto field = fields.find(fields.contains(label_) || label_ != "cls" ? label_ : "label");
      text = field == fields.end() || field->is_structured() || field->is_null() ? ""
             : field->is_string() ? field->get<std::string>()
                                  : field->dump();
    }
    absl::StripAsciiWhitespace(&text);
    return IsUtf8(text) && !IsMissingLabel(text, context_) ? text : "";
  }

  absl::Status EndSample() {
    constexpr int64_t kHashedBytes = 1024;
    const std::optional<TarMember> image = std::exchange(image_, std::nullopt);
    const std::string label = std::exchange(text_, "");
    if (const auto further = std::exchange(further_image_, std::nullopt); further && !image)
      return BadInput(
          "%s has only the image %s, since a sample's name ends at its first dot. Rename the files "
          "so that each has one dot.",
          Where(), Shown(further->name));
    if (!image && (label.empty() || context_.skip)) {
      without_image_ += label.empty() ? 0 : 1;
      return absl::OkStatus();
    }
    if (!image || (label.empty() && context_.labelled && !context_.skip))
      return BadInput(
          "%s has %s beside it. Put the files of each sample next to each other, as `tar "
          "--sort=name` does, or set %s.",
          Where(),
          image
              ? "no single label in a ." + Shown(label_) + " file or in that field of a .json file"
              : "no JPEG or PNG image",
          image ? "shards.label, or init's --label" : "data.on_error to skip");
    if (index_.labels_size() >= Dataset::kMostSamples)
      return BadInput("it is past the limit of %s. Name fewer.",
                      Counted(Dataset::kMostSamples, "sample"));
    // Compression carries any change of pixels to the end of an image's file.
    const int64_t count = std::min(image->bytes, kHashedBytes);
    RETURN_IF_ERROR(archive_.Read(image->offset + image->bytes - count, count, end_of_image_));
    index_.add_identities(Hash(end_of_image_, image->bytes));
    index_.set_fingerprint(Hash(label, index_.fingerprint() + *index_.identities().rbegin()));
    index_.add_labels(label.empty() ? NAN : static_cast<double>(classes_.Add(label)));
    index_.add_names(image->name);
    index_.add_offsets(image->offset);
    index_.add_sizes(image->bytes);
    return absl::OkStatus();
  }

  std::string Where() const { return archive_.path().string() + ": the sample " + Shown(key_); }

  std::string label_;
  const DataContext& context_;
  ClassCollector classes_;
  pb::Index index_;
  int64_t without_image_ = 0;
  InputFile archive_;
  // Of the sample that is being read.
  std::string key_, text_, end_of_image_;
  std::optional<TarMember> image_, further_image_;  // The second is called like NAME.depth.png.
};

class ShardedImages final : public IndexedDataset {
 public:
  explicit ShardedImages(IndexPtr index) : IndexedDataset({}, std::move(index)) {}

  std::string Name(int64_t i) const override {
    return File(i).lexically_relative(Path(ShardOf(i).path()).parent_path());
  }
  Path File(int64_t i) const override {
    return (ShardOf(i).path() / Path(IndexedDataset::Name(i)).relative_path()).lexically_normal();
  }
  ImagePlace PlaceOfImage(int64_t i) const override {
    return {File(i), ShardOf(i).path(), index().offsets().data()[i], index().sizes().data()[i]};
  }
  absl::Status CheckFile(int64_t i) const override {
    std::error_code error;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(ShardOf(i).path(), error));
    return bytes == ShardOf(i).bytes() ? absl::OkStatus() : Changed(i);
  }

 private:
  const pb::Index::Shard& ShardOf(int64_t i) const {
    return *std::ranges::upper_bound(index().shards(), i, {}, &pb::Index::Shard::end);
  }
};

}  // namespace

absl::StatusOr<DatasetPtr> OpenShards(const pb::Source::Shards& spec, const DataContext& context) {
  const absl::StatusOr<IndexPtr> index = context.Index([&]() -> absl::StatusOr<pb::Index> {
    ASSIGN_OR_RETURN(const std::vector<Path> shards, ListShards(spec.files()));
    return ShardScanner(spec, context).Scan(shards);
  });
  RETURN_IF_ERROR(context.Blame("shards", index.status()));
  return std::make_shared<ShardedImages>(*index);
}

}  // namespace octavo
