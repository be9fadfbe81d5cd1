// A reference to a diagram from outside the kernel. The garbage collector keeps what handles
// reach, and updates them when it moves nodes, so recursions need no bookkeeping at all.
#pragma once

#include <memory>
#include <stdexcept>

namespace planner {

// A link in a circular list of roots. The store holds the list's head.
template <class Edge>
class Root {
 public:
  Root() = default;
  Root(Root& head, Edge edge) : edge(edge), previous_(&head), next_(head.next_) {
    previous_->next_ = next_->previous_ = this;
  }
  Root(const Root&) = delete;
  Root& operator=(const Root&) = delete;
  ~Root() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
  }

  // Visits every root but the head.
  template <class Visit>
  void for_each(Visit visit) {
    for (Root* root = next_; root != this; root = root->next_) visit(root->edge);
  }

  Edge edge{};

 private:
  Root* previous_ = this;
  Root* next_ = this;
};

template <class Store>
class Handle {
 public:
  using Edge = typename Store::Edge;

  Handle(Store& store, Edge edge) : store_(store.shared_from_this()), root_(store.roots(), edge) {}
  Handle(const Handle& other) : Handle(other.store(), other.edge()) {}

  Store& store() const { return *store_; }
  Edge edge() const { return root_.edge; }

  void point_at(Edge edge) { root_.edge = edge; }

  // The edge, for use in an operation of `store`.
  Edge edge_in(const Store& store) const {
    if (&store != store_.get()) throw std::invalid_argument("the diagrams are of different stores");
    return root_.edge;
  }

 private:
  std::shared_ptr<Store> store_;
  mutable Root<Edge> root_;
};

}  // namespace planner
