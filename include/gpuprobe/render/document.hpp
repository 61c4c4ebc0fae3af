#pragma once

#include <variant>

#include "gpuprobe/report/report.hpp"

// A report laid out once, for text, Markdown and HTML alike. Its strings are raw; each format escapes them.
namespace gpuprobe {

struct Paragraph {
  std::string text;
};

/// Lines for a shell, which are never wrapped.
struct Commands {
  Strings lines;
};

struct Table {
  /// A part of the table's whole, from 0 to 1.
  struct Bar {
    double offset = 0;
    double length = 0;
  };
  struct Row {
    Strings cells;
    std::optional<Bar> bar;
    /// Runs on after the cells, over the columns that they leave empty.
    std::string note;
  };

  /// One letter for each column: left, right, a path that may lose its front, or a verdict.
  std::string columns;
  Strings header;
  std::vector<Row> rows;
};

struct FindingList {
  std::vector<Finding> findings;
};

/// Time against size, both on logarithmic axes.
struct Chart {
  std::string title;
  std::vector<Curve> curves;
  std::vector<Crossover> crossovers;
};

/// Spans in lanes. Only HTML draws it.
struct Timeline {
  std::vector<Span> spans;
  Millis length{};
  std::optional<Millis> first_kernel;
};

using Block = std::variant<Paragraph, Commands, Table, FindingList, Chart, Timeline>;

struct Section {
  enum class Weight {
    /// Always in view.
    main,
    /// Folded in Markdown.
    detail,
    /// Folded, and left out of text.
    appendix,
  };
  std::string title;
  std::vector<Block> blocks;
  Weight weight = Weight::detail;
};

struct Document {
  std::string title;
  std::string verdict;
  std::vector<Section> sections;
};

Document lay_out(const Report& report);

std::string to_text(const Document& document, bool colour);
std::string to_markdown(const Document& document);
std::string to_html(const Document& document);

}  // namespace gpuprobe
