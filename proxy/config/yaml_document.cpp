#include "proxy/config/yaml_document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cctype>
#include <sstream>
#include <utility>

#include "proxy/base/format.h"
#include "proxy/base/string_util.h"

namespace mcsidecar {
namespace {

using enum YamlNode::Type;

// Both count an anchored node again for each alias of it. 10,000 routes, the most allowed, with 15
// settings each are about 310,000 nodes.
constexpr size_t kMaxExpandedNodes = 500'000;
constexpr size_t kMaxExpandedBytes = size_t{8} << 20;
// yaml-cpp tokenizes a whole flow collection before it reports the first node, at up to 250 bytes
// for each of these characters. A 1 MiB configuration in JSON has about 80,000.
constexpr std::string_view kFlowIndicators = ",[{";
constexpr size_t kMaxFlowIndicators = 150'000;
// yaml-cpp has a higher limit, which it reports only as "bad file".
constexpr size_t kMaxDepth = 64;

// Ends parsing.
struct ParseError {
  SourcePosition position;
  std::string message;
};

SourcePosition to_position(const YAML::Mark& mark) {
  return mark.is_null() ? SourcePosition{} : SourcePosition{mark.line, mark.column};
}

// Text with a zero byte is UTF-16 or UTF-32, which yaml-cpp decodes.
bool is_wide_encoding(std::string_view text) {
  return text.contains('\0');
}

bool is_supported_tag(std::string_view tag, const YamlNode& node) {
  constexpr std::string_view kStandardPrefix = "tag:yaml.org,2002:";
  if (tag.empty() || tag == "?") return true;  // yaml-cpp's values for an untagged node.
  if (!tag.starts_with(kStandardPrefix)) return false;
  tag.remove_prefix(kStandardPrefix.size());
  if (node.type != Scalar) return tag == (node.type == Map ? "map" : "seq");
  return tag == "str" || (!node.text.empty() && (tag == "int" || tag == "float" || tag == "bool"));
}

// Builds one document from yaml-cpp's events. YAML::Load is not used because it takes about 500
// bytes for each node, expands aliases without a limit and ignores any later document.
class DocumentBuilder final : public YAML::EventHandler {
 public:
  // `source` is the text that is parsed, or empty if the parser's offsets do not index it.
  DocumentBuilder(std::string_view source, ErrorCollector& errors)
      : source_(source), errors_(errors) {}

  YamlDocument document;
  YAML::Mark start_mark;
  YAML::Mark last_scalar_mark;

 private:
  using Mark = YAML::Mark;
  using AnchorId = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  struct ExpandedSize {
    size_t node_count = 0;
    size_t byte_count = 0;
  };
  struct Anchor {
    const YamlNode* node = nullptr;  // Null until the node is complete.
    ExpandedSize size;
  };
  struct OpenNode {
    YamlNode* node;
    AnchorId anchor_id;
    ExpandedSize size_before;
  };

  void OnDocumentStart(const Mark& mark) override { last_scalar_mark = start_mark = mark; }
  void OnDocumentEnd() override {}

  void OnNull(const Mark& mark, AnchorId anchor_id) override {
    open_node({.type = Null}, mark, "", anchor_id);
    close_node();
  }

  void OnScalar(const Mark& mark, const std::string& tag, AnchorId anchor_id,
                const std::string& text) override {
    last_scalar_mark = mark;
    // yaml-cpp gives the tag "!" to a quoted scalar, a block scalar and a literal "!" alike.
    const char indicator = tag == "!" ? get_first_indicator(mark) : '\0';
    // A lone "|" or ">" is a missing value. Only quotes make an empty string.
    if (text.empty() && (indicator == '|' || indicator == '>')) return OnNull(mark, anchor_id);
    open_node({.type = Scalar, .text = text}, mark, tag == "!" && indicator != '!' ? "" : tag,
              anchor_id);
    close_node();
  }

  void OnAlias(const Mark& mark, AnchorId anchor_id) override {
    if (anchor_id >= anchors_.size() || anchors_[anchor_id].node == nullptr) {
      throw ParseError{to_position(mark), "an alias cannot refer to a value that contains it"};
    }
    add_to_size(anchors_[anchor_id].size, mark);
    open_nodes_.back().node->children.push_back(anchors_[anchor_id].node);
  }

  void OnSequenceStart(const Mark& mark, const std::string& tag, AnchorId anchor_id,
                       Style) override {
    open_node({.type = List}, mark, tag, anchor_id);
  }
  void OnSequenceEnd() override { close_node(); }

  void OnMapStart(const Mark& mark, const std::string& tag, AnchorId anchor_id, Style) override {
    open_node({.type = Map}, mark, tag, anchor_id);
  }
  void OnMapEnd() override { close_node(); }

  // The first character of the node at `mark`, after any anchor.
  char get_first_indicator(const Mark& mark) const {
    constexpr std::string_view kWhitespace = " \t\r\n";
    auto offset = static_cast<size_t>(mark.pos);
    if (offset < source_.size() && source_[offset] == '&') {
      offset = source_.find_first_not_of(kWhitespace, source_.find_first_of(kWhitespace, offset));
    }
    return offset < source_.size() ? source_[offset] : '\0';
  }

  void open_node(YamlNode value, const Mark& mark, std::string_view tag, AnchorId anchor_id) {
    value.position = to_position(mark);
    if (open_nodes_.size() == kMaxDepth) {
      throw ParseError{value.position,
                       format_string("invalid YAML: nested more than {} levels deep", kMaxDepth)};
    }
    if (!is_supported_tag(tag, value)) {
      // The tag is not quoted, since it may be a password that starts with "!".
      errors_.add(value.position,
                  R"(unsupported YAML tag; put text that starts with "!" in quotes)");
    }
    YamlNode& node = document.add_node(std::move(value));
    if (!open_nodes_.empty()) open_nodes_.back().node->children.push_back(&node);
    open_nodes_.push_back({&node, anchor_id, size_});
    add_to_size({1, node.text.size()}, mark);
  }

  void close_node() {
    const auto [node, anchor_id, before] = open_nodes_.back();
    open_nodes_.pop_back();
    if (anchor_id == YAML::NullAnchor) return;
    if (anchors_.size() <= anchor_id) anchors_.resize(anchor_id + 1);
    anchors_[anchor_id] = {
        node, {size_.node_count - before.node_count, size_.byte_count - before.byte_count}};
  }

  void add_to_size(ExpandedSize added, const Mark& mark) {
    size_.node_count += added.node_count;
    size_.byte_count += added.byte_count;
    if (size_.node_count <= kMaxExpandedNodes && size_.byte_count <= kMaxExpandedBytes) return;
    throw ParseError{to_position(mark),
                     format_string("with its aliases expanded, the file has more than {}",
                                   size_.node_count > kMaxExpandedNodes
                                       ? format_string("{} keys and values", kMaxExpandedNodes)
                                       : format_string("{}MiB of text", kMaxExpandedBytes >> 20))};
  }

  std::string_view source_;
  ErrorCollector& errors_;
  std::vector<OpenNode> open_nodes_;  // From the root to the innermost unfinished node.
  std::vector<Anchor> anchors_;       // Indexed by AnchorId.
  ExpandedSize size_;
};

// Returns a hint for a copy-and-paste error near `error_line`. The parser may stop one line after
// the cause.
std::string find_syntax_hint(std::string_view text, int error_line) {
  for (int index = 0; index <= error_line && !text.empty(); ++index) {
    const std::string_view line = take_line(text);
    if (index + 1 < error_line) continue;
    if (line.find('\t') < line.find_first_not_of(" \t")) return "; indent with spaces, not tabs";
    if (line.starts_with("```")) return "; remove the Markdown fence (```)";
    if (line.contains("\xC2\xA0"))
      return format_string("; line {} has a no-break space", index + 1);
  }
  return "";
}

// yaml-cpp has no error codes. It identifies an error by one of the ErrorMsg constants.
ParseError convert_exception(const YAML::Exception& error, const YAML::Mark& last_scalar_mark) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    return {to_position(last_scalar_mark),
            "invalid YAML: a quote after this point is never closed"};
  }
  std::string message = "invalid YAML: " + error.msg;
  // The parser's message can contain a raw byte of the file.
  std::ranges::replace_if(message, [](unsigned char c) { return std::isprint(c) == 0; }, '?');
  if (error.msg == YAML::ErrorMsg::MAP_VALUE) {
    message += "; check the indentation, and quote text that ends in a colon";
  }
  return {to_position(error.mark), std::move(message)};
}

std::string normalize_source(std::string_view source) {
  if (is_wide_encoding(source)) return std::string(source);
  // The parser's offsets do not count a byte order mark.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  // The parser detects an unclosed quote only if the text does not end in a line break.
  std::string text(source.substr(0, source.find_last_not_of(" \t\r\n") + 1));
  // A lone CR ends a line in YAML but not in yaml-cpp, where a comment would continue past it.
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '\r' && text[index + 1] != '\n') text[index] = '\n';
  }
  return text;
}

// Throws ParseError.
YamlDocument parse_documents(const std::string& text, ErrorCollector& errors) {
  const auto is_flow_indicator = [](char c) { return kFlowIndicators.contains(c); };
  if (std::cmp_greater(std::ranges::count_if(text, is_flow_indicator), kMaxFlowIndicators)) {
    throw ParseError{
        {},
        format_string("the file has more than {} commas and opening brackets", kMaxFlowIndicators)};
  }
  const std::string_view source = is_wide_encoding(text) ? "" : std::string_view(text);
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YamlDocument result;
  result.add_node({});
  for (int previous_offset = -1;;) {
    DocumentBuilder builder(source, errors);
    try {
      if (!parser.HandleNextDocument(builder)) return result;
    } catch (const YAML::Exception& error) {
      throw convert_exception(error, builder.last_scalar_mark);
    }
    const bool is_empty = builder.document.root().type == Null;
    // At an unexpected comma the parser returns empty documents forever, without advancing.
    const bool has_not_advanced =
        std::exchange(previous_offset, builder.start_mark.pos) == builder.start_mark.pos;
    if (has_not_advanced || (!is_empty && result.root().type != Null)) {
      throw ParseError{to_position(builder.start_mark),
                       "unexpected text after the end of the first YAML document"};
    }
    if (!is_empty) result = std::move(builder.document);
  }
}

}  // namespace

std::optional<YamlDocument> parse_yaml(std::string_view source, ErrorCollector& errors) {
  const std::string text = normalize_source(source);
  const size_t initial_error_count = errors.count();
  try {
    YamlDocument document = parse_documents(text, errors);
    if (errors.count() == initial_error_count) return document;
  } catch (const ParseError& error) {
    errors.add(error.position, error.message + find_syntax_hint(text, error.position.line));
  }
  return std::nullopt;
}

}  // namespace mcsidecar
