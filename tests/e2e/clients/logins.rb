# Logs in by SASL and prints whether a value could be stored. Arguments: PORT USERNAME PASSWORD.
require 'dalli'
require 'logger'

port, username, password = ARGV
Dalli.logger = Logger.new(nil)
cache = Dalli::Client.new("127.0.0.1:#{port}", username:, password:, socket_timeout: 10)
begin
  cache.set('k', 'v')
  print 'stored' if cache.get('k') == 'v'
rescue Dalli::DalliError
  print 'refused'
end
