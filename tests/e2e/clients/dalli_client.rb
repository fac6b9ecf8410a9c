# Runs common operations through Dalli. Arguments: PORT KEY_PREFIX.
require 'dalli'

def assert_equal(actual, expected)
  raise "expected #{expected.inspect}, got #{actual.inspect}" unless actual == expected
end

port, prefix = ARGV
cache = Dalli::Client.new("127.0.0.1:#{port}", namespace: prefix.chomp(':'), socket_timeout: 10)

assert_equal cache.get('missing'), nil
cache.set('a', { rows: [1, 2] }, 600)
cache.set('b', '', 600, raw: true)
assert_equal cache.get('b'), ''
assert_equal cache.get_multi('a', 'missing', 'b'), { 'a' => { rows: [1, 2] }, 'b' => '' }
assert_equal [cache.fetch('page', 600) { 'first' }, cache.fetch('page', 600) { 'second' }],
             %w[first first]

cache.multi { %w[q1 q2].each { |key| cache.set(key, key) } }
assert_equal cache.get_multi('q1', 'q2'), { 'q1' => 'q1', 'q2' => 'q2' }
cache.set('long' * 100, 'shortened key')
assert_equal cache.get('long' * 100), 'shortened key'

cache.set('total', 0)
20.times { assert_equal !cache.cas('total') { |total| total + 1 }, false }
assert_equal cache.cas('total') { |total| cache.set('total', total) && -1 }, false
assert_equal cache.get('total'), 20

assert_equal [cache.incr('counter', 1, 60, 10), cache.incr('counter', 5), cache.decr('counter', 3)],
             [10, 15, 12]
assert_equal [!cache.add('lock', 'mine', 30), !cache.add('lock', 'yours', 30)], [false, true]
assert_equal [cache.delete('lock'), !cache.add('lock', 'yours', 30)], [true, false]

cache.set('list', 'b', 0, raw: true)
cache.append('list', 'c')
cache.prepend('list', 'a')
assert_equal [cache.add('list', '', 600), cache.touch('list', 600)], [false, true]
assert_equal cache.get('list'), 'abc'
assert_equal cache.stats.values.first['get_hits'].to_i.positive?, true
puts 'ok'
