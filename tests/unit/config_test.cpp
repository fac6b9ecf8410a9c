#include <gtest/gtest.h>

#include <random>

#include "proxy/config/effective_config.h"
#include "proxy/config/loader.h"
#include "proxy/config/local_address.h"

namespace mcsidecar {
namespace {

using Lines = std::vector<std::string>;

const std::string kPool = "pools: {main: {nodes: [a:1, b:1, c:1]}}\n";

ErrorLines get_errors(const ConfigResult& result) {
  return result.error_or(ErrorLines{});
}

Config parse_valid_config(const std::string& text) {
  const ConfigResult result = parse_config(text, "f");
  EXPECT_EQ(get_errors(result), Lines{});
  return result.value_or(Config{});
}

RouteConfig parse_route(const std::string& settings) {
  return parse_valid_config(kPool + "routes: [{prefix: p, " + settings + "}]").routes.at(0);
}

PoolOptions parse_pool(const std::string& settings) {
  return parse_valid_config("pools: {main: {" + settings + "}}").pools.at(0);
}

const std::string kFullConfig = R"(listen: [127.0.0.1:1, "[::1]:2", "unix:/run/a b.sock"]
workers: "010"
zone: b
memory_limit: 1.5GiB
journal_size: 2 MB
max_connections: 7
routes:
  - prefix: "a:"
    pool: main
    copies: 2
    on_error: miss
    ttl_jitter: {by: 2.5%, max: 1h, direction: extend, commands: [add, cas]}
    stampede: &shared {max_wait: 1.5s, serve_stale: 2m, refresh_early: on, reject_stale_fills: true}
    near_cache: {max_age: 250ms, size: 64KiB}
  - {prefix: "b:", pool: spare, stampede: *shared}
pools:
  main:
    nodes:
      - a.example:11211
      - {address: "[fe80::1%eth0]:3", name: second, weight: 2, zone: b}
    hash_tag: "{}"
    timeout: 1500us
    gutter: spare
    gutter_ttl: 1m
  spare:
    nodes: unix:/spare
)";

TEST(Config, ReadsEverySetting) {
  const Config config = parse_valid_config(kFullConfig);
  EXPECT_EQ(config.listen,
            (std::vector<Address>{{"127.0.0.1", 1}, {"::1", 2}, {.path = "/run/a b.sock"}}));
  EXPECT_EQ(config.workers, 10);
  EXPECT_EQ(config.zone, "b");
  EXPECT_EQ(config.memory_limit, 1536U << 20);
  EXPECT_EQ(config.journal_size, 2'000'000);
  EXPECT_EQ(config.max_connections, 7);
  const PoolOptions main{.name = "main",
                         .nodes = {{{"a.example", 11211}}, {{"fe80::1%eth0", 3}, "second", 2, "b"}},
                         .placement = {.hash_tag = "{}"},
                         .timeout = 1500us,
                         .gutter = "spare",
                         .gutter_ttl = 60s};
  EXPECT_EQ(config.pools, (std::vector<PoolOptions>{main, {"spare", {{{.path = "/spare"}}}}}));

  ASSERT_EQ(config.routes.size(), 2);
  const RouteConfig& first = config.routes[0];
  EXPECT_EQ(std::tie(first.prefix, first.pool, first.copies), std::tuple("a:", "main", 2U));
  EXPECT_EQ(first.on_error, OnError::Miss);
  const auto jitter = first.ttl_jitter.value_or(JitterOptions{});
  EXPECT_EQ(std::tie(jitter.by, jitter.max), std::tuple(0.025, 1h));
  EXPECT_EQ(jitter.direction, JitterOptions::Direction::Extend);
  const auto [set, add, replace, cas] = jitter.commands;
  EXPECT_TRUE(!set && add && !replace && cas);
  const auto cache = first.near_cache.value_or(NearCacheOptions{});
  EXPECT_EQ(std::tie(cache.max_age, cache.size), std::tuple(250ms, 65536U));
  for (const RouteConfig& route : config.routes) {
    const auto stampede = route.stampede.value_or(StampedeOptions{});
    EXPECT_EQ(std::tie(stampede.max_wait, stampede.serve_stale), std::tuple(1500ms, 2min));
    EXPECT_TRUE(stampede.refresh_early && stampede.reject_stale_fills);
  }
}

TEST(Config, SinglePoolGetsADefaultRoute) {
  for (const char* routes : {"", "routes:", "routes: []", "routes: [{prefix: ''}]"}) {
    const Config config = parse_valid_config(kPool + routes);
    ASSERT_EQ(config.routes.size(), 1) << routes;
    EXPECT_EQ(config.routes[0].prefix, "");
    EXPECT_EQ(config.routes[0].pool, "main");
    EXPECT_TRUE(config.routes[0].stampede);
  }
  EXPECT_EQ(parse_valid_config(kPool + "routes: [{prefix: a}]").routes.size(), 2);
  EXPECT_TRUE(parse_valid_config("pools: {a: {nodes: a:1}, b: {nodes: b:1}}").routes.empty());
}

TEST(Config, PatternsHaveShortForms) {
  EXPECT_FALSE(parse_route("stampede: off").stampede);
  EXPECT_FALSE(parse_route("stampede: False").stampede);
  EXPECT_FALSE(parse_route("ttl_jitter: off").ttl_jitter);
  EXPECT_TRUE(parse_route("near_cache: on").near_cache);
  EXPECT_TRUE(parse_route("near_cache: {}").near_cache);
  EXPECT_EQ(parse_route("ttl_jitter: 25%").ttl_jitter.value_or(JitterOptions{}).by, 0.25);
}

TEST(Config, ReadsPlacements) {
  EXPECT_EQ(parse_pool("nodes: a:1, placement: dalli").placement.mode, PlacementMode::Dalli);
  EXPECT_EQ(parse_pool("nodes: a:1, placement: {mode: twemproxy, hash: md5, distribution: modula, "
                       "signed_chars: no, key_prefix: 'p:'}")
                .placement,
            (PlacementOptions{PlacementMode::Twemproxy, "", "p:", KeyHash::Md5, false, true}));
  const PoolOptions repeated = parse_pool("nodes: [a:1, b:1, a:1], placement: gomemcache");
  EXPECT_EQ(repeated.nodes.size(), 2);
  EXPECT_EQ(repeated.placement.listing, (std::vector<uint16_t>{0, 1, 0}));
}

TEST(Config, ReadsByteOrderMarkAndCrLf) {
  std::string text = "\xEF\xBB\xBF";
  for (const char c : kFullConfig) text += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(parse_valid_config(text).pools, parse_valid_config(kFullConfig).pools);
  EXPECT_EQ(parse_valid_config(text).listen, parse_valid_config(kFullConfig).listen);
  EXPECT_EQ(parse_valid_config(text).zone, "b");
}

TEST(Config, IgnoresEmptyDocuments) {
  for (const std::string& text :
       {kPool + "---", kPool + "---\n", kPool + "...\n", kPool + "...\n---\n# Comment.\n---\n",
        "---\n" + kPool + "...", "---\n# Comment.\n---\n" + kPool}) {
    EXPECT_EQ(parse_valid_config(text).pools, parse_valid_config(kPool).pools) << text;
  }
}

TEST(Config, AcceptsStandardTagsAndQuotedExclamationMarks) {
  const Config config = parse_valid_config(
      kPool + "workers: !!int 2\nzone: !!str 1\nroutes: !!seq [!!map {prefix: '!session'}]");
  EXPECT_EQ(config.workers, 2);
  EXPECT_EQ(config.zone, "1");
  EXPECT_EQ(config.routes.at(0).prefix, "!session");
}

TEST(Config, OverrideDoesNotChangeAliasesOfTheReplacedValue) {
  const ConfigResult result = parse_config(
      "zone: &z a\npools: {m: {nodes: [{address: a:1, zone: *z}]}}", "f", {.zone = "b"});
  EXPECT_EQ(result.value_or(Config{}).zone, "b");
  EXPECT_EQ(result.value_or(Config{}).pools.at(0).nodes.at(0).zone, "a");
}

TEST(Config, PoolsWithEqualTlsSettingsShareAContext) {
  const Config config = parse_valid_config(
      "pools: {a: &p {nodes: a:1, tls: on}, b: *p, c: {nodes: a:1, tls: {verify: off}}}");
  const auto get_context = [&](size_t index) {
    return config.pools.at(index).security.tls.value_or(TlsConfig{}).context;
  };
  EXPECT_NE(get_context(0), nullptr);
  EXPECT_EQ(get_context(0), get_context(1));
  EXPECT_NE(get_context(0), get_context(2));
}

TEST(Config, ReportsEveryErrorInFileOrder) {
  const ConfigResult result = parse_config(R"(routes:
  - prefix: a
    pool: mian
  - prefix: a
    copies: 3
pools:
  main:
    timout: 1s
    nodes: [a:1, b]
    gutter_ttl:

workers: 1
workers: 2
)",
                                           "f");
  EXPECT_FALSE(result);
  EXPECT_EQ(get_errors(result),
            (Lines{R"(f:3:11: routes[0].pool: unknown pool "mian"; did you mean "main"?)",
                   R"(f:4:13: routes[1].prefix: duplicate prefix "a")",
                   R"(f:5:13: routes[1].copies: 3 copies need 3 nodes, but pool "main" has 2)",
                   R"(f:8:5: unknown key "timout" in pools.main; did you mean "timeout"?)",
                   std::string(R"(f:9:18: pools.main.nodes[1]: "b" is not an address; )") +
                       "use HOST:PORT, [IPV6]:PORT or unix:PATH",
                   R"(f:10:5: pools.main.gutter_ttl: needs a value)",
                   R"(f:13:1: duplicate key "workers")"}));
}

TEST(Config, EachInvalidSettingGivesOneSpecificError) {
  const auto make_pool_yaml = [](const std::string& text) { return "pools: {m: {" + text + "}}"; };
  const auto make_route_yaml = [](const std::string& text) {
    return kPool + "routes: [{prefix: p, " + text + "}]";
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "f:1:1: expected a map"},
      {"workers: 1", "missing key \"pools\""},
      {"pols: {}", "did you mean \"pools\"?"},
      {"pools: {}", "at least one pool"},
      {"pools: [", "invalid YAML"},
      {kPool + "zone: \"open\nworkers: 2\n", "invalid YAML"},
      {kPool + "routes:\n  - prefix: user:\n", "quote text"},
      {kPool + "---\nworkers: 2", "f:2:1: unexpected text"},
      {"pools:\n  a:\n    nodes: a:1\n\ttimeout: 1s\n", "not tabs"},
      {"zone: a\nworkers:\xC2\xA0two\n" + kPool, "no-break space"},
      {",", "unexpected text"},
      {kPool + "---\n---\nworkers: 2", "f:3:1: unexpected text"},
      {kPool + "...\nworkers: 2", "unexpected text"},
      {kPool + "routes:\n  - prefix: !session\n", "f:3:13: unsupported YAML tag"},
      {kPool + "routes:\n  - prefix: !\n    copies: 2", "f:3:13: unsupported YAML tag"},
      {kPool + "routes:\n  - prefix: &a !\n    copies: 2", "unsupported YAML tag"},
      {kPool + "routes:\n  - prefix: !!session\n", "unsupported YAML tag"},
      {kPool + "routes:\n  - prefix: !!int\n    copies: 2", "unsupported YAML tag"},
      {kPool + "routes:\n  - prefix: |\n    copies: 2", "prefix: needs a value"},
      {kPool + "routes: !include []", "unsupported YAML tag"},
      {kPool + "log: !!str {}", "unsupported YAML tag"},
      {kPool + "zone: !env ZONE", "unsupported YAML tag"},
      {kPool + "zone: !!binary YQ==", "unsupported YAML tag"},
      {kPool + "!key zone: a", "unsupported YAML tag"},
      {"\xEF\xBB\xBF" + kPool + "zone: ! a", "unsupported YAML tag"},
      {kPool + "routes: &a [*a]", "a value that contains it"},
      {kPool + "routes: [a, {prefix: b}]", "routes[0]: expected a map"},
      {kPool + "routes: [{prefix: a}, {namespace: {segments: 1}}]", "missing key \"prefix\""},
      {std::string(5000, '['), "invalid YAML"},
      {kPool + "<<: {workers: 2}", "merge keys"},
      {kPool + "workers: 0", "from 1 to 256"},
      {kPool + "workers: 1.5", "whole number"},
      {kPool + "workers: 99999999999999999999", "whole number"},
      {kPool + "workers: 17", "f:2:10: workers: 17 workers need a memory_limit of at least 68MiB"},
      {kPool + "workers: 2\nmemory_limit: 7MiB", "f:3:15: memory_limit: 2 workers need"},
      {kPool + "memory_limit: 64", "needs a unit"},
      {kPool + "memory_limit: 64M", "unknown unit"},
      {kPool + "memory_limit: 1MiB", "use 4MiB to 64GiB"},
      {kPool + "listen: []", "at least one address"},
      {kPool + "listen: [localhost:1, localhost:1]", "duplicate address"},
      {kPool + "listen: 11211", "not an address"},
      {kPool + "routes: {prefix: a}", "expected a list"},
      {kPool + "routes: [{copies: 1}]", "missing key \"prefix\""},
      {kPool + "routes: [{prefix: " + std::string(251, 'k') + "}]", "longer than any key"},
      {"pools: {a: {nodes: a:1}, b: {nodes: b:1}}\nroutes: [{prefix: p}]", "missing key \"pool\""},
      {"pools: {a: {nodes: a:1, gutter: b}, b: {nodes: b:1, gutter: c}, c: {nodes: c:1}}",
       "cannot be chained"},
      {make_pool_yaml("nodes: a:1, gutter: m"), "its own gutter"},
      {make_pool_yaml("nodes: a:1, gutter: x"), "unknown pool"},
      {make_pool_yaml("nodes: a:1, gutter_ttl: 1500ms"), "whole seconds"},
      {make_pool_yaml("nodes: a:1, timeout: -1s"), "out of range"},
      {make_pool_yaml("nodes: a:1, timeout: nans"), "not an amount"},
      {make_pool_yaml("nodes: a:1, hash_tag: {}"), "put it in quotes"},
      {make_pool_yaml("nodes: a:1, hash_tag: x"), "two characters"},
      {make_pool_yaml("nodes: []"), "at least one node"},
      {make_pool_yaml("nodes: [a:1, a:01]"), "duplicate node \"a:1\""},
      {make_pool_yaml("nodes: [a:1, {address: b:1, name: a:1}]"), "duplicate node name"},
      {make_pool_yaml("nodes: a:65536"), "bad port"},
      {make_pool_yaml("nodes: '::1:5'"), "not an address"},
      {make_pool_yaml("nodes: 10.0.0.256:1"), "not an address"},
      {make_pool_yaml("nodes: unix:/" + std::string(200, 'p')), "path of 1 to"},
      {make_pool_yaml("nodes: [{address: a:1, weight: 100001}]"), "scale them down"},
      {make_pool_yaml("nodes: a:1, placement: twemproxi"), "did you mean \"twemproxy\"?"},
      {make_pool_yaml("nodes: a:1, placement: {mode: dalli, hash: md5}"), "does not apply"},
      {make_pool_yaml("nodes: [{address: a:1, weight: 2}], placement: pymemcache"), "no weights"},
      {make_pool_yaml("nodes: a:1, placement: spymemcached-ketama"), "needs a name"},
      {make_route_yaml("copies: 9"), "from 1 to 8"},
      {make_route_yaml("ttl_jitter: 0.1"), "needs a unit"},
      {make_route_yaml("ttl_jitter: 101%"), "0% to 100%"},
      {make_route_yaml("ttl_jitter: {commands: []}"), "at least one command"},
      {make_route_yaml("ttl_jitter: {commands: [get]}"), "unknown value \"get\""},
      {make_route_yaml("stampede: maybe"), "neither on"},
      {make_route_yaml("on_error: ignore"), "the choices are miss, error"},
  };
  for (const auto& [text, expected] : cases) {
    const Lines errors = get_errors(parse_config(text, "f"));
    EXPECT_EQ(errors.size(), 1) << text << testing::PrintToString(errors);
    if (!errors.empty()) {
      EXPECT_NE(errors[0].find(expected), std::string::npos) << errors[0];
    }
  }
}

TEST(Config, CorruptedFileGivesAConfigOrSingleLineErrors) {
  std::mt19937 random(1);
  const std::string syntax_characters = std::string("{}[]:,-&*!|>'\"%#? \t\n\xFF") + '\0';
  for (int i = 0; i < 2000; ++i) {
    std::string text = kFullConfig;
    text.replace(random() % text.size(), random() % 8, 1,
                 syntax_characters[random() % syntax_characters.size()]);
    if (i % 4 == 0) text.resize(random() % text.size());
    const ConfigResult result = parse_config(text, "f");
    ASSERT_EQ(result.has_value(), get_errors(result).empty()) << text;
    for (const std::string& error : get_errors(result)) {
      ASSERT_TRUE(error.starts_with("f:") && !error.contains('\n')) << error;
    }
  }
}

TEST(Config, CommandLineOverridesAreAppliedAndValidated) {
  const ConfigResult result = parse_config(kFullConfig, "f", {{"h:9"}, "z", {}, true});
  EXPECT_EQ(result.value_or(Config{}).listen, (std::vector<Address>{{"h", 9}}));
  EXPECT_EQ(result.value_or(Config{}).zone, "z");
  EXPECT_EQ(make_config_for_nodes({"a:1", "b:1", "c:1"}).value_or(Config{}).pools,
            parse_valid_config(kPool).pools);
  EXPECT_EQ(get_errors(make_config_for_nodes({"a:1", "a:1"})),
            Lines{"command line: pools.main.nodes[1]: duplicate node \"a:1\""});
}

TEST(Config, DetectsProxyLoop) {
  const auto check_node = [](const std::string& node, const Lines& listen) {
    return check_for_proxy_loop(
        make_config_for_nodes({node}, {listen, "", {}, true}).value_or(Config{}));
  };
  EXPECT_FALSE(check_node("127.0.0.1:11211", {}));
  EXPECT_FALSE(check_node("localhost:5", {"0.0.0.0:5"}));
  EXPECT_FALSE(check_node("unix:/a", {"unix:/a"}));
  EXPECT_TRUE(check_node("127.0.0.1:11212", {}));
  EXPECT_TRUE(check_node("127.0.0.2:11211", {}));
  EXPECT_TRUE(check_node("[::1]:5", {"127.0.0.1:5"}));
}

TEST(Config, UnreadableFilesAreErrors) {
  EXPECT_EQ(get_errors(load_config("/no/such").config),
            Lines{"/no/such:1:1: cannot read the file: No such file or directory"});
  EXPECT_EQ(get_errors(load_config("/").config),
            Lines{"/:1:1: cannot read the file: Is a directory"});
  EXPECT_EQ(get_errors(load_config("/dev/zero").config),
            Lines{"/dev/zero:1:1: the file is larger than 1MiB"});
}

TEST(EffectiveConfig, KeepsTheSettingsThatNeedARestart) {
  const auto effective =
      make_effective_config(parse_valid_config(kPool + "workers: 2"),
                            parse_valid_config(kPool + "workers: 4\nadmin: localhost:1\nzone: z"));
  ASSERT_TRUE(effective);
  EXPECT_EQ(effective->needs_restart, (Lines{"admin", "workers"}));
  EXPECT_EQ(effective->config.workers, 2);
  EXPECT_TRUE(effective->config.admin.empty());
  EXPECT_EQ(effective->config.zone, "z");
}

TEST(EffectiveConfig, IsValidatedWithTheRunningValues) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"workers: 16", "memory_limit: 4MiB", "memory_limit: 16 workers need"},
      {"workers: 2", "routes: [{prefix: a, split: on}]", "routes[0].split: a value must fit"},
      {"listen: h:1\nallow_unauthenticated: on", "listen: localhost:1", "listen: anyone who can"},
  };
  for (const auto& [running, loaded, expected_error] : cases) {
    const Lines errors = make_effective_config(parse_valid_config(kPool + running),
                                               parse_valid_config(kPool + loaded))
                             .error_or(Lines{});
    ASSERT_EQ(errors.size(), 1) << loaded;
    EXPECT_TRUE(errors[0].starts_with(expected_error)) << errors[0];
  }
}

TEST(EffectiveConfig, OpenListenerKeepsItsTlsExceptionUntilARestart) {
  Config running = parse_valid_config(kPool + "listen: [localhost:1, localhost:2]");
  Config loaded = parse_valid_config(kPool + "listen: [localhost:2, localhost:3]");
  running.without_tls = running.listen;
  loaded.without_tls = {{"localhost", 3}};
  const auto effective = make_effective_config(running, loaded);
  ASSERT_TRUE(effective);
  EXPECT_EQ(effective->config.without_tls, (std::vector<Address>{{"localhost", 1}}));
}

}  // namespace
}  // namespace mcsidecar
