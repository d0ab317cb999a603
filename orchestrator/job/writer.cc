#include "orchestrator/job/writer.h"

#include <yaml-cpp/yaml.h>

#include <climits>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "orchestrator/job/job.h"
#include "orchestrator/job/learning_rates.h"
#include "orchestrator/job/scalars.h"

namespace octavo {
namespace {

constexpr int kBlockLevels = 4;  // Deeper values go on one line.

// Whether YAML 1.1, which PyYAML reads, takes it for this text without quotes, as YAML 1.2 does.
bool IsPlainWord(const std::string& text) {
  static const std::set<std::string> kSpecial = {"y",   "n",    "yes",   "no",  "on",
                                                 "off", "true", "false", "null"};
  const bool starts_well =
      !text.empty() && (absl::ascii_isalpha(text[0]) || text[0] == '/' || text.starts_with("../"));
  return starts_well && IsWord("a" + text, "_-./ ") && !text.ends_with(' ') &&
         !kSpecial.contains(absl::AsciiStrToLower(text));
}

void EmitText(const std::string& text, YAML::Emitter& out, bool quote) {
  if (quote || !IsPlainWord(text)) out << YAML::DoubleQuoted;
  out << text;
}

void Emit(const Json& json, int depth, YAML::Emitter& out, bool quote_all = false) {
  if (json.is_string()) return EmitText(json, out, quote_all);
  if (json.is_primitive()) {
    // YAML 1.1 takes 1e-05 for text, and 1.0e-05 for a number.
    std::string text = json.dump();
    if (json.is_number_float() && text.find('.') == std::string::npos &&
        absl::StrContains(text, 'e'))
      text.insert(text.find('e'), ".0");
    out << text;
    return;
  }
  const bool nested =
      std::any_of(json.begin(), json.end(), [](const Json& item) { return item.is_object(); });
  if (depth >= kBlockLevels || json.empty() || (json.is_array() && !nested)) out << YAML::Flow;
  out << (json.is_array() ? YAML::BeginSeq : YAML::BeginMap);
  for (const auto& [key, item] : json.items()) {
    if (json.is_object()) {
      EmitText(key, out << YAML::Key, /*quote=*/false);
      out << YAML::Value;
    }
    Emit(item, depth + 1, out, quote_all);
  }
  out << (json.is_array() ? YAML::EndSeq : YAML::EndMap);
}

}  // namespace

void FillDefaults(pb::JobSpec& job) {
  job.mutable_export_();
  job.mutable_checkpoint();
  job.mutable_launch();
  job.mutable_placement();
  // An entry that says nothing takes its layers out of float.
  for (int i = 0; i < job.quantization().layers_size(); ++i) {
    pb::Quantization::Settings& settings =
        *job.mutable_quantization()->mutable_layers(i)->mutable_value();
    if (settings.ByteSizeLong() == 0) settings.set_float_(false);
  }
  if (job.quantization().has_calibration() &&
      job.quantization().calibration().kind_case() == pb::Calibration::KIND_NOT_SET)
    job.mutable_quantization()->mutable_calibration()->mutable_auto_();
  if (job.has_train()) {
    pb::Train& train = *job.mutable_train();
    if (train.loss().kind_case() == pb::Loss::KIND_NOT_SET)
      train.mutable_loss()->mutable_cross_entropy();
    pb::Optimizer& optimizer = *train.mutable_optimizer();
    if (optimizer.kind_case() == pb::Optimizer::KIND_NOT_SET) optimizer.mutable_adam();
    if (optimizer.has_adam())
      optimizer.mutable_adam()->set_weight_decay(optimizer.adam().weight_decay());
    if (optimizer.has_adamw() && !optimizer.adamw().has_weight_decay())
      optimizer.mutable_adamw()->set_weight_decay(0.01);
    for (pb::Stage& stage : *train.mutable_stages()) {
      if (stage.schedule().kind_case() == pb::Schedule::KIND_NOT_SET)
        stage.mutable_schedule()->mutable_constant();
      if (stage.keep_best().has_enabled() && !stage.keep_best().enabled()) stage.clear_keep_best();
      if (train.loss().has_none() && (stage.steps() > 0 || stage.epochs() > 0))
        stage.mutable_distill()->set_weight(1);
    }
    for (int i = 0; i < train.stages_size(); ++i) {
      if (!train.stages(i).has_learning_rate())
        train.mutable_stages(i)->set_learning_rate(DefaultLearningRate(job, i));
    }
    // Agreement is measured on samples that calibration has not seen.
    if (train.loss().has_none() && job.has_data() &&
        job.data().scored_case() == pb::Data::SCORED_NOT_SET)
      job.mutable_data()->mutable_holdout()->set_fraction(0.2);
  }
  ForEachMessage(job, "", [](google::protobuf::Message& message, const std::string&) {
    for (const Field* field : FieldsOf(message)) {
      const bool text = field->cpp_type() == Field::CPPTYPE_STRING && !field->has_default_value();
      const bool plain = !field->is_repeated() && field->message_type() == nullptr &&
                         field->containing_oneof() == nullptr;
      if (!plain || text || RuleOf(*field).no_default() || RuleOf(*field).required()) continue;
      SetScalar(message, *field, 0, GetScalar(message, *field, 0));
    }
  });
}

Json JobTree(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const auto item = [&](const Field* field, int index) {
    if (RuleOf(*field).has_zero() && GetScalar(message, *field, index) == Scalar(int64_t{0}))
      return Json(RuleOf(*field).zero());
    if (RuleOf(*field).tree())
      return Json::parse(reflection.GetString(message, field), nullptr, /*allow_exceptions=*/false);
    if (field->message_type() == nullptr) {
      return std::visit([](const auto& value) { return Json(value); },
                        GetScalar(message, *field, index));
    }
    return JobTree(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                        : reflection.GetMessage(message, field));
  };
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  Json tree = Json::object();
  for (const Field* field : fields) {
    if (RuleOf(*field).keyed()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        Json entry = item(field, i);
        tree[KeyOf(*field)][entry["key"].get<std::string>()] = entry["value"];
      }
      continue;
    }
    Json& value = tree[KeyOf(*field)] = field->is_repeated() ? Json::array() : item(field, 0);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      value.push_back(item(field, i));
    if (RuleOf(*field).single() && value.size() == 1) value = Json(value[0]);
  }
  return tree;
}

std::string JobYaml(const pb::JobSpec& job) {
  YAML::Emitter out;
  Emit(JobTree(job), 0, out);
  return std::string(out.c_str()) + "\n";
}

std::string QuotedYaml(const Json& tree) {
  YAML::Emitter out;
  Emit(tree, INT_MIN, out, /*quote_all=*/true);
  return std::string(out.c_str()) + "\n";
}

std::string FlowYaml(const Json& tree) {
  YAML::Emitter out;
  Emit(tree, kBlockLevels, out);
  return out.c_str();
}

}  // namespace octavo
