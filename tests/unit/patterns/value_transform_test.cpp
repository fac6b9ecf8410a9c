#include "patterns/value_transform/value_transform_route.h"

#include "tests/unit/patterns/pattern_fixture.h"

namespace mcsidecar {
namespace {

class ValueTransformTest : public PatternFixture {
 protected:
  ValueTransformTest() { node.item_size_limit = 2048; }

  std::string make_incompressible_value(size_t size) {
    std::string value(size, '\0');
    for (char& byte : value) byte = static_cast<char>(worker.next_random());
    return value;
  }
  std::vector<std::string> find_chunk_keys() const { return node.items.find_keys("~mcs~p"); }

  const std::string compressible_value = std::string(1500, 'v');
  const std::string large_value = make_incompressible_value(10'000);
  const ValueOptions plain_options{};
  const ValueOptions compress_options{.compress = CompressOptions{}};
  const ValueOptions split_options{.split = SplitOptions{.max_size = 30'000}};
  const ValueOptions encrypt_options{.encrypt = EncryptOptions{{EncryptOptions::Secret{1}}}};
  Route& plain = make_pattern<ValueTransformRoute>(pool, plain_options);
  Route& compress = make_pattern<ValueTransformRoute>(pool, compress_options);
  Route& split = make_pattern<ValueTransformRoute>(pool, split_options);
  Route& encrypt = make_pattern<ValueTransformRoute>(pool, encrypt_options);
};

TEST_F(ValueTransformTest, CompressesFromMinSizeAndAnyRouteDecodes) {
  for (const size_t size : {1023, 1024}) {
    const std::string value(size, 'v');
    set_value(compress, "k", value);
    EXPECT_EQ(node.items.get_value("k").size() < size, size == 1024);
    EXPECT_EQ(get_value(plain, "k"), value);
    const Reply& metadata = execute(plain, make_get_request(kSize), "k").reply();
    EXPECT_TRUE(metadata.size == size && metadata.value.empty());
  }
}

TEST_F(ValueTransformTest, ClientValueThatResemblesEnvelopeRoundTrips) {
  set_value(compress, "k", compressible_value);
  const std::string stored_value = node.items.get_value("k");
  set_value(plain, "whole", stored_value);
  EXPECT_EQ(get_value(plain, "whole"), stored_value);
  set_value(plain, "appended", stored_value.substr(0, 5));
  execute(plain, make_store(stored_value.substr(5), 0, StoreMode::Append), "appended");
  EXPECT_EQ(get_value(plain, "appended"), stored_value);
}

TEST_F(ValueTransformTest, ChunksAreWrittenBeforeManifestAndReadInAnyOrder) {
  execute(split, make_store(large_value, 600), "k");
  EXPECT_EQ(node.submitted_keys.back(), "k");
  ASSERT_GE(find_chunk_keys().size(), 5U);
  const TestCall& get = submit_get(plain, "k");
  while (!node.pending.empty()) node.serve_call(node.pending.size() - 1);
  EXPECT_TRUE(get.value() == large_value);
  EXPECT_EQ(get_status(split, make_store(std::string(30'001, 'v')), "k"), Status::TooLarge);
}

TEST_F(ValueTransformTest, ChunkTtlFollowsTouchReplacementAndDelete) {
  for (const auto& [request, chunk_ttl] : {std::pair(Request{.op = Op::Touch, .ttl = 900}, 905),
                                           {make_store("small"), 5},
                                           {make_delete_request(), 5}}) {
    node.items = {};
    execute(split, make_store(large_value, 600), "k");
    EXPECT_EQ(get_status(split, request, "k"), Status::Ok);
    ASSERT_FALSE(find_chunk_keys().empty());
    for (const auto& key : find_chunk_keys()) EXPECT_EQ(node.items.find(key)->ttl, chunk_ttl);
  }
}

TEST_F(ValueTransformTest, MissingChunkIsMissAndAllowsAdd) {
  set_value(split, "k", large_value);
  execute(pool, make_delete_request(), find_chunk_keys().at(2));
  EXPECT_EQ(get_value(split, "k"), "miss");
  EXPECT_EQ(counters.values_incomplete, 1U);
  EXPECT_EQ(get_status(split, make_store("v", 0, StoreMode::Add), "k"), Status::Ok);
}

TEST_F(ValueTransformTest, EncryptionAuthenticatesValueKeyAndFlags) {
  set_value(encrypt, "k", "plaintext");
  const std::string ciphertext = node.items.get_value("k");
  EXPECT_FALSE(ciphertext.contains("plaintext"));
  EXPECT_EQ(get_value(encrypt, "k"), "plaintext");
  EXPECT_EQ(get_status(encrypt, {.op = Op::Increment}, "k"), Status::Error);

  const auto read_stored_item = [&](const char* key, const std::string& value, uint32_t flags) {
    node.items.put(key, value, flags);
    return get_value(encrypt, key);
  };
  EXPECT_EQ(read_stored_item("other", ciphertext, 0), "miss");
  EXPECT_EQ(read_stored_item("k", ciphertext, 1), "miss");
  EXPECT_EQ(read_stored_item("k", ciphertext + "x", 0), "miss");
  EXPECT_EQ(read_stored_item("k", "plaintext", 0), "miss");
  for (size_t offset = 0; offset < ciphertext.size(); ++offset) {
    std::string corrupted = ciphertext;
    corrupted[offset] ^= 1;
    EXPECT_EQ(read_stored_item("k", corrupted, 0), "miss") << offset;
  }
}

TEST_F(ValueTransformTest, ConcatenationKeepsFlagsAndTtl) {
  for (Route* route : {&plain, &compress, &split, &encrypt}) {
    const std::string& value = route == &split ? large_value : compressible_value;
    Request set = make_store(value, 600);
    set.flags = 9;
    execute(*route, set, "k");
    EXPECT_EQ(get_status(*route, make_store(">", 0, StoreMode::Append), "k"), Status::Ok);
    EXPECT_EQ(get_status(*route, make_store("<", 0, StoreMode::Prepend), "k"), Status::Ok);
    EXPECT_TRUE(get_value(*route, "k") == "<" + value + ">");
    EXPECT_EQ(std::pair(node.items.find("k")->flags, node.items.find("k")->ttl),
              std::pair(9U, 600));
    EXPECT_EQ(get_status(*route, make_store("<", 0, StoreMode::Prepend), "j"), Status::NotStored);
  }
}

TEST_F(ValueTransformTest, ConcatenationRetriesAfterConcurrentWrite) {
  for (const std::string& old_value : {std::string("plain"), compressible_value}) {
    set_value(compress, "k", old_value);
    submit(plain, make_store("<", 0, StoreMode::Prepend), "k");
    node.serve_call();
    submit_set(compress, "k", compressible_value + "new");
    node.serve_call(1);
    serve_all();
    EXPECT_TRUE(get_value(plain, "k") == "<" + compressible_value + "new");
  }
}

TEST_F(ValueTransformTest, OrderingDependsOnOptionsAndCommand) {
  for (Route* route : {&plain, &compress, &split, &encrypt}) {
    const bool is_pipelined = route == &plain || route == &compress;
    for (const auto& [name, request] : make_commands("v")) {
      const Ordering expected = is_pipelined ? Ordering::Pipelined : Ordering::PerKey;
      EXPECT_EQ(route->get_ordering(TestCall(request, "k")),
                name == "prepend" ? Ordering::Barrier : expected)
          << name;
    }
  }
  submit_set(compress, "k", compressible_value);
  EXPECT_EQ(node.pending.size(), 1U) << "a Pipelined write must reach the node inside submit()";
}

TEST_F(ValueTransformTest, HandlesNodeFailureAtEachStep) {
  check_faults_at_each_step(compress, "compress", compressible_value);
  check_faults_at_each_step(split, "split", large_value.substr(0, 3000));
  check_faults_at_each_step(encrypt, "encrypt");
}

}  // namespace
}  // namespace mcsidecar
