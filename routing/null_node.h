// A node that is always down, for a pool that has not discovered any node.
#pragma once

#include "routing/node.h"

namespace mcsidecar {

class NullNode final : public Node {
 public:
  explicit NullNode(WorkerContext& worker) : worker_(worker), creation_time_(worker.wall_time) {}

  void submit(Call& call) override { worker_.complete(call, Status::NodeDown); }
  bool is_up() const override { return false; }
  WallTime down_since() const override { return creation_time_; }

 private:
  WorkerContext& worker_;
  WallTime creation_time_;
};

}  // namespace mcsidecar
