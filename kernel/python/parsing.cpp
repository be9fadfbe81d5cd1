// The loop of an LALR parser, on tables that planner/formats/tables.py describes.
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "python/bindings.hpp"

namespace planner::python {

namespace {

enum Part : int { kDropped, kKept, kSpliced, kAbsent };  // what becomes of a symbol in its parent
constexpr int kAccept = INT32_MIN, kComment = -1;

// The symbol that it gives, the node's name or None for a list, its parts, and whether a single
// child stands for the node.
using Rule = std::tuple<int, nb::object, std::vector<int>, bool>;

struct Entry {
  int state;
  nb::object value;
  Py_ssize_t start, end;
  bool is_token;
};

class Parser {
 public:
  Parser(std::vector<std::vector<int>> table, std::vector<Rule> rules, nb::object node,
         nb::object token)
      : table_(std::move(table)), rules_(std::move(rules)), node_(node), token_(token) {}

  // Gives None for a syntax error.
  nb::object parse(nb::str text, nb::list words, nb::handle symbols, int start, int end_symbol) {
    std::vector<Entry> stack{{start, nb::none(), 0, 0, false}};
    Py_ssize_t at = 0;
    size_t count = 0;
    for (nb::handle word : words) {
      if (++count % 4096 == 0 && PyErr_CheckSignals() != 0) throw nb::python_error();
      while (Py_UNICODE_ISSPACE(PyUnicode_ReadChar(text.ptr(), at))) ++at;
      const Py_ssize_t first = std::exchange(at, at + PyUnicode_GetLength(word.ptr()));
      // A keyword is a name wherever the grammar does not expect that keyword.
      auto [symbol, otherwise] = nb::cast<std::pair<int, int>>(symbols[word]);
      if (symbol == kComment) continue;
      if (!table_.at(stack.back().state).at(symbol)) symbol = otherwise;
      const int action = reduce_for(stack, symbol);
      if (action <= 0) return nb::none();
      stack.push_back({action - 1, nb::borrow(word), first, at, true});
    }
    return reduce_for(stack, end_symbol) == kAccept ? stack.back().value : nb::none();
  }

  // Does the same with a lexer for each state: a pattern's `match`, and the symbol of each group.
  nb::object scan(nb::str text, nb::handle lexers, int start, int end_symbol) {
    std::vector<Entry> stack{{start, nb::none(), 0, 0, false}};
    const nb::object last_group = interned("lastindex"), end = interned("end");
    for (Py_ssize_t at = 0;;) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      const nb::tuple lexer = nb::cast<nb::tuple>(lexers[nb::int_(stack.back().state)]);
      const nb::object found = lexer[0](text, at);
      if (found.is_none()) return found;
      const nb::object group = found.attr(last_group), word = found[group];
      const int symbol = nb::cast<int>(lexer[1][group]);
      const int action = reduce_for(stack, symbol);
      if (symbol == end_symbol && action == kAccept) return stack.back().value;
      if (action <= 0) return nb::none();
      at = nb::cast<Py_ssize_t>(found.attr(end)());
      stack.push_back({action - 1, word, at - PyUnicode_GetLength(word.ptr()), at, true});
    }
  }

 private:
  // Reduces until the symbol can be shifted, and gives that action.
  int reduce_for(std::vector<Entry>& stack, int symbol) const {
    while (true) {
      const int action = table_.at(stack.back().state).at(symbol);
      if (action >= 0 || action == kAccept) return action;
      const auto& [result, name, parts, is_transparent] = rules_.at(-action - 1);
      if (!(is_transparent && parts.size() == 1 && parts[0] == kKept && !stack.back().is_token))
        replace_by_node(stack, name, parts, is_transparent);
      stack.back().state = table_.at(stack.at(stack.size() - 2).state).at(result) - 1;
    }
  }

  void replace_by_node(std::vector<Entry>& stack, nb::handle name, const std::vector<int>& parts,
                       bool is_transparent) const {
    const size_t first = stack.size() - (parts.size() - std::ranges::count(parts, kAbsent));
    const Py_ssize_t end = stack.back().end;
    const Py_ssize_t start = first < stack.size() ? stack.at(first).start : end;
    size_t next = first;
    // A long list grows in place.
    const bool extends = !parts.empty() && parts[0] == kSpliced;
    nb::list children = extends ? nb::cast<nb::list>(stack[next++].value) : nb::list();
    for (const int part : std::span(parts).subspan(extends)) {
      if (part == kAbsent) {
        children.append(nb::none());
      } else if (const Entry& entry = stack[next++]; part == kSpliced) {
        children.extend(entry.value);
      } else if (part == kKept) {
        children.append(entry.is_token ? token_of(entry) : entry.value);
      }
    }
    nb::object value = children;
    if (is_transparent && children.size() == 1) {
      value = children[0];
    } else if (!name.is_none()) {
      value = nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(node_.ptr()), 0));
      if (!value.is_valid()) throw nb::python_error();
      nb::setattr(value, data_, name), nb::setattr(value, children_, children);
      nb::setattr(value, start_, nb::int_(start)), nb::setattr(value, end_, nb::int_(end));
      untrack(value), untrack(children);
    }
    stack.resize(first);
    stack.push_back({0, std::move(value), start, end, false});
  }

  nb::object token_of(const Entry& entry) const {
    nb::object token = token_(entry.value);
    nb::setattr(token, start_, nb::int_(entry.start));
    untrack(token);
    return token;
  }

  // A tree has no cycles, so Python's search for them can pass over its millions of objects.
  static void untrack(nb::handle object) {
    if (PyObject_IS_GC(object.ptr())) PyObject_GC_UnTrack(object.ptr());
  }

  static nb::object interned(const char* name) {
    return nb::steal(PyUnicode_InternFromString(name));
  }

  std::vector<std::vector<int>> table_;
  std::vector<Rule> rules_;
  nb::object node_, token_;
  nb::object data_ = interned("data"), children_ = interned("children");
  nb::object start_ = interned("start_pos"), end_ = interned("end_pos");
};

}  // namespace

void bind_parsing(nb::module_& module) {
  nb::class_<Parser>(module, "TableParser")
      .def(nb::init<std::vector<std::vector<int>>, std::vector<Rule>, nb::object, nb::object>())
      .def("parse", &Parser::parse)
      .def("scan", &Parser::scan);
  module.attr("ACCEPT") = kAccept;
}

}  // namespace planner::python
