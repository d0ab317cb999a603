// The settings of ops and kernels. Code reads and writes them only as structs, most of which are in
// kernels/attribute_types.h, so a misspelt name does not compile.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace octavo {

// Lists the fields of a struct of attributes. Each is stored under its own name, so the names of an
// op's fields are part of the checkpoint format.
#define OCTAVO_ATTRIBUTES(...)                             \
  static constexpr std::string_view kNames = #__VA_ARGS__; \
  template <class Visit>                                   \
  void ForEachField(Visit visit) {                         \
    ::octavo::VisitFields(kNames, visit, __VA_ARGS__);     \
  }

template <class Visit, class... Fields>
void VisitFields(std::string_view names, Visit visit, Fields&... fields) {
  const auto next_name = [&] {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + 2));
    return name;
  };
  (visit(next_name(), fields), ...);
}

template <class T>
concept TypedAttributes = requires {
  T::kNames;
};

template <TypedAttributes... Types>
std::vector<std::string> AttributeNames() {
  std::vector<std::string> names;
  (Types().ForEachField([&](std::string_view name, auto&) { names.emplace_back(name); }), ...);
  return names;
}

// The stored form: lists of numbers, by name. A field that has its default is left out. One node
// may hold the fields of several structs.
class Attributes {
 public:
  using Map = std::map<std::string, std::vector<double>, std::less<>>;

  Attributes() = default;
  explicit Attributes(Map entries) : entries_(std::move(entries)) {}
  template <TypedAttributes T>
  Attributes(T typed)  // NOLINT(google-explicit-constructor): a struct is passed as it is.
      : entries_(EntriesOf(typed)) {
    for (const auto& [name, numbers] : EntriesOf(T())) {
      if (entries_.at(name) == numbers) entries_.erase(name);
    }
  }

  template <TypedAttributes T>
  T As() const {
    T typed;
    typed.ForEachField([&](std::string_view name, auto& field) {
      if (const auto entry = entries_.find(name); entry != entries_.end())
        Assign(entry->second, field);
    });
    return typed;
  }

  // These attributes, with the fields of `typed` added or replaced.
  template <TypedAttributes T>
  Attributes With(const T& typed) const {
    Attributes result = *this;
    for (const std::string& name : AttributeNames<T>()) result.entries_.erase(name);
    result.entries_.merge(Attributes(typed).entries_);
    return result;
  }

  const Map& entries() const { return entries_; }

 private:
  template <class Field>
  static constexpr bool kIsList = requires(Field field) {
    field.size();
  };

  template <class T>
  static Map EntriesOf(T typed) {
    Map entries;
    typed.ForEachField([&]<class Field>(std::string_view name, const Field& field) {
      if constexpr (kIsList<Field>) {
        entries.emplace(name, std::vector<double>(field.begin(), field.end()));
      } else {
        entries.emplace(name, std::vector{static_cast<double>(field)});
      }
    });
    return entries;
  }

  // A file may hold any number, so integers are clamped before they are converted.
  template <class Number>
  static Number Converted(double number) {
    constexpr double kLargest = 1 << 30;
    if constexpr (std::is_floating_point_v<Number>) {
      return static_cast<Number>(number);
    } else {
      return static_cast<Number>(static_cast<int>(std::clamp(number, -kLargest, kLargest)));
    }
  }

  template <class Field>
  static void Assign(const std::vector<double>& numbers, Field& field) {
    if constexpr (kIsList<Field>) {
      if constexpr (requires { field.resize(0); }) field.resize(numbers.size());
      for (size_t i = 0; i < std::min(field.size(), numbers.size()); ++i)
        field[i] = Converted<typename Field::value_type>(numbers[i]);
    } else if (!numbers.empty()) {
      field = Converted<Field>(numbers[0]);
    }
  }

  Map entries_;
};

}  // namespace octavo
