# Stores each line of standard input as a key. Arguments: HOST:PORT:WEIGHT or PATH:WEIGHT.
require 'dalli'

client = Dalli::Client.new(ARGV, socket_timeout: 20, failover: false)
$stdin.binmode.each_line(chomp: true) { |key| client.set(key, 'v', 0, raw: true) or abort }
