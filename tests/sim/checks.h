// The checkers. Each throws on a violation, and otherwise returns the number of cases that it
// checked, so that a checker with no coverage is detected. A number in a checker's name refers to
// docs/promises.md. The allowed exceptions are those in docs/failures.md.
#pragma once

#include "tests/sim/history.h"

namespace mcsidecar::sim {

size_t check_replies(const History& history);
size_t check_values(const History& history);
size_t check_linearizability(const History& history);
size_t check_fresh_reads(const History& history);
size_t check_at_most_once(const History& history);
size_t check_replica_consistency(const History& history);
size_t check_missed_invalidations(const History& history);
size_t check_single_flight(const History& history);
size_t check_fault_isolation(const History& history);
size_t check_no_false_miss(const History& history);
size_t check_stale_fills(const History& history);
size_t check_expiry(const History& history);
size_t check_ttl_jitter(const History& history);
size_t check_memory_limit(const History& history);
size_t check_migration(const History& history);
size_t check_leaks(const History& history);

struct Checker {
  std::string_view name;
  size_t (*check)(const History&);
};

inline constexpr auto kCheckers = std::to_array<Checker>({
    {"replies", check_replies},
    {"values", check_values},
    {"1 linearizability", check_linearizability},
    {"2 fresh reads", check_fresh_reads},
    {"3 at most once", check_at_most_once},
    {"4 replica consistency", check_replica_consistency},
    {"5 missed invalidations", check_missed_invalidations},
    {"6 single flight", check_single_flight},
    {"7 fault isolation", check_fault_isolation},
    {"7 no false miss", check_no_false_miss},
    {"8 ttl jitter", check_ttl_jitter},
    {"9 memory limit", check_memory_limit},
    {"stale fills", check_stale_fills},
    {"expiry", check_expiry},
    {"migration", check_migration},
    {"leaks", check_leaks},
});

}  // namespace mcsidecar::sim
