#include "proxy/downstream/ordering_tracker.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace mcsidecar {
namespace {

// A pipeline whose entries complete in submission order.
class TrackedPipeline {
 public:
  // Submits the entry if the tracker allows it, and otherwise discards it.
  bool try_submit(Op op, std::string_view key, Ordering ordering) {
    Command& command = commands_.emplace_back(Command{.request = {.op = op}});
    BatchEntry* previous = entries.empty() ? nullptr : &entries.back();
    BatchEntry& entry = entries.emplace_back(command, HashedKey(key), client_);
    if (previous != nullptr) previous->next = &entry;
    if (op == Op::Get && tracker.admits_all_gets()) {
      tracker.add_gets(1);
    } else if (tracker.can_submit(entry, ordering, entries.front())) {
      tracker.add(entry, ordering);
    } else {
      entries.pop_back();
      return false;
    }
    return true;
  }
  void complete_oldest() {
    tracker.remove(entries.front());
    entries.pop_front();
  }

  MemoryPool memory{SIZE_MAX};
  OrderingTracker tracker{memory};
  std::deque<BatchEntry> entries;

 private:
  ClientContext client_;
  std::deque<Command> commands_;
};

TEST(OrderingTracker, SameKeyRulesDependOnOrdering) {
  struct Rule {
    Op first;
    Op second;
    bool runs_if_pipelined;
    bool runs_if_per_key;
  };
  for (const Rule& rule : {Rule{Op::Get, Op::Get, true, true},
                           {Op::Get, Op::Store, false, false},
                           {Op::Get, Op::Touch, false, false},
                           {Op::Touch, Op::Delete, false, false},
                           {Op::Touch, Op::Get, true, false},
                           {Op::Store, Op::Get, true, false},
                           {Op::Store, Op::Increment, true, false}}) {
    for (const Ordering ordering : {Ordering::Pipelined, Ordering::PerKey}) {
      SCOPED_TRACE(testing::PrintToString(std::tuple(rule.first, rule.second, ordering)));
      TrackedPipeline pipeline;
      ASSERT_TRUE(pipeline.try_submit(rule.first, "k", ordering));
      EXPECT_TRUE(pipeline.try_submit(rule.second, "other", ordering));
      EXPECT_EQ(pipeline.try_submit(rule.second, "k", ordering),
                ordering == Ordering::Pipelined ? rule.runs_if_pipelined : rule.runs_if_per_key);
    }
  }
}

TEST(OrderingTracker, BarrierRunsAlone) {
  TrackedPipeline pipeline;
  ASSERT_TRUE(pipeline.try_submit(Op::Get, "a", Ordering::Pipelined));
  EXPECT_FALSE(pipeline.try_submit(Op::Flush, "", Ordering::Barrier));
  pipeline.complete_oldest();
  ASSERT_TRUE(pipeline.try_submit(Op::Flush, "", Ordering::Barrier));
  EXPECT_FALSE(pipeline.try_submit(Op::Get, "b", Ordering::Pipelined));
  pipeline.complete_oldest();
  EXPECT_TRUE(pipeline.try_submit(Op::Store, "b", Ordering::Pipelined));
  EXPECT_TRUE(pipeline.try_submit(Op::Get, "b", Ordering::Pipelined));
}

TEST(OrderingTracker, MatchesPairwiseRulesAndFreesKeyCountsWhenIdle) {
  constexpr std::array kOps{Op::Get, Op::Get, Op::Get, Op::Touch, Op::Store};
  constexpr std::array<std::string_view, 4> kKeys{"a", "b", "c", "d"};
  std::mt19937 random(1);
  TrackedPipeline pipeline;
  for (int step = 0; step < 20'000; ++step) {
    const Op op = kOps[random() % kOps.size()];
    const std::string_view key = kKeys[random() % kKeys.size()];
    const Ordering ordering = random() % 2 == 0 ? Ordering::Pipelined : Ordering::PerKey;
    const bool has_conflict = std::ranges::any_of(pipeline.entries, [&](const BatchEntry& earlier) {
      return earlier.key().bytes == key &&
             ((op != Op::Get && earlier.request().is_fetch()) ||
              (ordering == Ordering::PerKey && earlier.request().op != Op::Get));
    });
    ASSERT_EQ(pipeline.try_submit(op, key, ordering), !has_conflict) << step;
    while (!pipeline.entries.empty() && random() % 9 < 4) pipeline.complete_oldest();
    if (pipeline.entries.empty()) {
      ASSERT_TRUE(pipeline.tracker.admits_all_gets() && pipeline.memory.used() == 0) << step;
    }
  }
}

}  // namespace
}  // namespace mcsidecar
