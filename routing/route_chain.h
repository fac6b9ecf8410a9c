// Owns the layers of one route. They are added from the pool upward, and each addition is checked
// against the layer's RouteTraits.
#pragma once

#include <memory>
#include <vector>

#include "routing/pool.h"
#include "routing/route_context.h"

namespace mcsidecar {

class RouteChain {
 public:
  explicit RouteChain(Pool& pool) : backend_(&pool), top_(&pool) {}

  // Each constructs a Layer on top of the chain. It throws std::logic_error if the layer's stage is
  // out of order, or if a call could then need more than Call::kMaxHandlerCount handlers.
  template <typename Layer>
  void add_backend(const RouteContext& context, auto&&... arguments) {
    check_layer(Layer::kTraits);
    auto layer = std::make_unique<Layer>(context, *backend_, arguments...);
    backend_ = layer.get();
    push_layer(std::move(layer));
  }
  template <typename Layer>
  void add_pattern(const RouteContext& context, auto&&... arguments) {
    check_layer(Layer::kTraits);
    push_layer(std::make_unique<Layer>(context, *top_, *backend_, arguments...));
  }

  Route& top() const { return *top_; }
  Backend& backend() const { return *backend_; }

 private:
  void check_layer(RouteTraits traits);
  void push_layer(std::unique_ptr<Route> layer) {
    top_ = layers_.emplace_back(std::move(layer)).get();
  }

  Backend* backend_;
  Route* top_;
  std::vector<std::unique_ptr<Route>> layers_;
  Stage top_stage_ = Stage::Placement;
  size_t handler_count_ = 2;  // One for the call's owner and one for the node.
};

}  // namespace mcsidecar
