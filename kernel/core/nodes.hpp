// The nodes of one store, the handles that keep them alive, and the garbage collector.
//
// For its `Edge`, a store defines `node_of(edge)`, and `sharing_hash(edge, hash)` under which
// equal nodes meet.
#pragma once

#include <vector>

#include "core/handle.hpp"
#include "core/node_marks.hpp"
#include "core/order.hpp"
#include "core/ref.hpp"
#include "core/unique_table.hpp"

namespace planner {

template <class Edge>
class Nodes {
 public:
  explicit Nodes(Budget& budget) : budget_(budget), table_(budget), marks_(budget) {}

  Root<Edge>& roots() { return roots_; }
  size_t count() const { return table_.size(); }
  const Edge* children(Ref node) const { return table_.run(node.start()); }

  // The node with these children, or with others that `same` accepts in their place.
  template <size_t Extent, class Same>
  Ref intern(uint32_t level, std::span<const Edge, Extent> children, Same same) {
    uint64_t hash = children.size();
    for (const Edge& child : children) hash = sharing_hash(child, hash);
    return Ref::node(level, table_.intern(children, hash, same));
  }

  NodeMarks& begin_traversal() {
    marks_.begin(table_.edge_count());
    return marks_;
  }

  // Much garbage is tolerated within a backup, as a collection also forgets the results that
  // actions share. Between backups nothing is shared, and a small table stays in the cache.
  bool is_crowded(bool within_backup, size_t other_bytes = 0) const {
    const double tolerated = within_backup ? std::min(96e6, budget_.bytes_left() / 4) : 64e3;
    return double(table_.bytes_used() + other_bytes) > 2.0 * double(live_bytes_) + tolerated;
  }

  // Copies what the handles reach out of the table and back in, children first. All memory is
  // claimed before the table is touched, so running out of it leaves the nodes as they were.
  void collect_garbage(const Order& order) {
    auto moved_to = Buffer<uint32_t>::zeroed(budget_, table_.edge_count());
    std::vector<Ref> live_nodes;
    std::vector<Edge> live_children;
    const auto save = [&](const auto& self, Edge edge) -> void {
      const Ref f = node_of(edge);
      if (f.is_leaf() || std::exchange(moved_to[f.start()], 1)) return;
      const std::span run(children(f), order.arity(f.level()));
      for (const Edge& child : run) self(self, child);
      live_nodes.push_back(f);
      for (const Edge& child : run) live_children.push_back(child);
    };
    roots_.for_each([&](Edge root) { save(save, root); });

    table_.clear();
    const auto update = [&](Edge& edge) {
      Ref& f = node_of(edge);
      if (!f.is_leaf()) f = Ref::node(f.level(), moved_to[f.start()]);
    };
    Edge* next = live_children.data();
    for (Ref f : live_nodes) {
      const std::span run(next, order.arity(f.level()));
      std::ranges::for_each(run, update);
      moved_to[f.start()] = intern(f.level(), std::span<const Edge>(run), SameBits()).start();
      next += run.size();
    }
    roots_.for_each(update);
    live_bytes_ = table_.bytes_used();
  }

 private:
  Budget& budget_;
  UniqueTable<Edge> table_;
  Root<Edge> roots_;
  NodeMarks marks_;
  size_t live_bytes_ = 0;
};

}  // namespace planner
