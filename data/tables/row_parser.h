#pragma once

#include "data/tables/columns.h"

namespace octavo {

// Turns a table's rows into samples. Errors name the file, the line and the column.
class RowParser {
 public:
  using Cells = std::vector<std::string>;
  // Is told of each feature's cell: its place in Columns::features, and whether it had a value.
  using Watcher = absl::FunctionRef<void(size_t feature, std::string_view cell, bool has_value)>;

  RowParser(TableFile table, Columns columns, pb::Source::Csv spec, DataContext context)
      : table_(std::move(table)),
        columns_(std::move(columns)),
        spec_(std::move(spec)),
        context_(std::move(context)) {}

  const TableFile& table() const { return table_; }
  const Columns& columns() const { return columns_; }
  const pb::Source::Csv& spec() const { return spec_; }
  const DataContext& context() const { return context_; }

  // Writes the sample's values, checks its label, and returns its identity.
  absl::StatusOr<uint64_t> Parse(const Cells& cells, int64_t line, std::span<double> values,
                                 Watcher watch) const;

 private:
  absl::Status BadCell(const Cells& cells, int64_t line, int column, const std::string& wrong,
                       const std::string& fix) const;
  absl::Status CheckWidth(const Cells& cells, int64_t line) const;
  absl::Status CheckLabel(const Cells& cells, int64_t line) const;
  // These write a feature's values, and return false if its cell is to be filled instead.
  absl::StatusOr<bool> ParseNumber(const Cells& cells, int64_t line, int column,
                                   double& value) const;
  absl::StatusOr<bool> ParseCategory(const Cells& cells, int64_t line,
                                     const Columns::Feature& feature,
                                     std::span<double> values) const;

  TableFile table_;
  Columns columns_;
  pb::Source::Csv spec_;
  DataContext context_;
};

}  // namespace octavo
