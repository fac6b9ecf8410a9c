#include <gtest/gtest.h>

#include <random>

#include "proxy/base/read_buffer.h"
#include "proxy/base/timer_queue.h"
#include "tests/unit/support/fake_transport.h"

namespace mcsidecar {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

std::string make_random_bytes(std::mt19937& random, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST(MemoryPool, BlockOverheadIsAtMost20PercentAndBlocksAreReused) {
  for (size_t size = 1; size < 4 * kMiB; size += 1 + size / 50) {
    MemoryPool memory(SIZE_MAX);
    void* block = memory.allocate(size);
    ASSERT_GE(memory.used(), size);
    ASSERT_LE(memory.used(), std::max<size_t>(64, size + size / 4));
    memory.release(block, size);
    ASSERT_EQ(memory.used(), 0U);
    ASSERT_EQ(memory.allocate(size), block);
    memory.release(block, size);
  }
}

TEST(MemoryPool, LargeAllocationsLeaveCapacityForSmallOnes) {
  MemoryPool memory(kMiB);
  EXPECT_FALSE(memory.can_allocate(kMiB / 2 + 1));
  std::vector<SharedBuffer> buffers;
  while (memory.can_allocate(10'000)) buffers.emplace_back(memory, 10'000);
  EXPECT_TRUE(memory.is_above_high_watermark());
  const size_t large_count = buffers.size();
  while (memory.can_allocate(100)) buffers.emplace_back(memory, 100);
  EXPECT_GE(buffers.size() - large_count, 1000U);
  EXPECT_LE(memory.used(), kMiB + 128);
}

TEST(MemoryPool, EvictsCachedBlocksForOtherSizeClasses) {
  MemoryPool memory(kMiB);
  for (size_t size = 1000; size < kMiB / 2; size += size / 4) {
    const SharedBuffer buffer(memory, size);
    ASSERT_LE(memory.used() + memory.cached(), kMiB);
  }
}

TEST(MemoryPool, TrimKeepsOnlyBlocksUsedSincePreviousTrim) {
  MemoryPool memory(kMiB);
  memory.release(memory.allocate(4096), 4096);
  memory.release(memory.allocate(64), 64);
  memory.trim();
  memory.release(memory.allocate(64), 64);
  memory.trim();
  EXPECT_EQ(memory.cached(), 64U);
}

TEST(SharedBuffer, SliceRetainsUnderlyingBlock) {
  MemoryPool memory(kMiB);
  SharedBuffer slice = SharedBuffer(memory, "abcdef").slice(1, 4).slice(1, 2);
  EXPECT_EQ(slice.view(), "cd");
  EXPECT_GT(memory.used(), 0U);
  slice = {};
  EXPECT_EQ(memory.used(), 0U);
}

TEST(ReadBuffer, BuffersSharingScratchSpaceRetainOwnBytes) {
  std::mt19937 random(1);
  MemoryPool memory(kMiB);
  std::vector<char> scratch(1024);
  std::array<ReadBuffer, 2> inputs{{{memory, scratch}, {memory, scratch}}};
  std::array<std::string, 2> expected;
  for (int step = 0; step < 5000; ++step) {
    const size_t index = random() % 2;
    ReadBuffer& input = inputs[index];
    const std::span<char> space = input.prepare(1 + random() % 200);
    ASSERT_FALSE(space.empty());
    const std::string bytes =
        make_random_bytes(random, 1 + random() % std::min<size_t>(space.size(), 300));
    write_text(space.data(), bytes);
    input.commit(bytes.size());
    expected[index] += bytes;
    ASSERT_EQ(input.unparsed(), expected[index]);

    const size_t size = expected[index].size();
    const size_t parsed_size = std::array<size_t, 4>{0, 0, random() % size, size}[random() % 4];
    input.unparsed().remove_prefix(parsed_size);
    expected[index].erase(0, parsed_size);
    input.retain();
    ASSERT_EQ(input.buffered_bytes() == 0, expected[index].empty());
  }
}

TEST(ReadBuffer, UnterminatedLineStopsGrowingAtMemoryLimit) {
  MemoryPool memory(kMiB);
  std::vector<char> scratch(1024);
  ReadBuffer input(memory, scratch);
  for (size_t size = 0; (size = input.prepare(1024).size()) > 0; input.retain()) {
    input.commit(size);
    ASSERT_LE(memory.used(), kMiB);
  }
  EXPECT_GE(input.unparsed().size(), kMiB / 4);
}

TEST(WriteBuffer, PreservesByteOrderAcrossAppendsAndShortWrites) {
  std::mt19937 random(2);
  MemoryPool memory(64 * kMiB);
  WriteBuffer output(memory);
  std::string expected;
  std::string written;
  for (int step = 0; step < 3000; ++step) {
    const std::string bytes = make_random_bytes(random, random() % (size_t{1} << random() % 15));
    if (bytes.size() < WriteBuffer::kMaxPrintSize - 20 && random() % 2 == 0) {
      output.print(std::string_view(bytes), -step);
      expected += bytes + std::to_string(-step);
    } else {
      output.append(SharedBuffer(memory, bytes));
      expected += bytes;
    }
    if (random() % 3 == 0) drain_buffer(output, written, random() % 10'000);
    ASSERT_EQ(written.size() + output.size(), expected.size());
  }
  drain_buffer(output, written);
  EXPECT_TRUE(written == expected);
  EXPECT_EQ(memory.used(), 0U);
}

TEST(WriteBuffer, LargeValueIsSharedNotCopied) {
  MemoryPool memory(kMiB);
  const SharedBuffer value(memory, 100'000);
  WriteBuffer output(memory);
  output.append(value);
  std::array<iovec, 1> slices{};
  EXPECT_EQ(output.peek(slices).front().iov_base, value.data());
}

TEST(TimerQueue, RunsTimersInDeadlineOrderAfterRearmAndDestruction) {
  TimerQueue timers;
  std::string fired;
  Timer first([&] { fired += '1'; });
  Timer rearmed([&] { fired += 'm'; });
  timers.arm(rearmed, Instant(1s));
  timers.arm(first, Instant(2s));
  timers.arm(rearmed, Instant(3s));
  {
    Timer destroyed([&] { fired += 'd'; });
    timers.arm(destroyed, Instant(1s));
  }
  EXPECT_FALSE(timers.run_next_due(Instant(2s - 1ns)));
  while (timers.run_next_due(Instant(3s))) continue;
  EXPECT_EQ(fired, "1m");
  EXPECT_EQ(timers.next_deadline(), kNever);
}

}  // namespace
}  // namespace mcsidecar
