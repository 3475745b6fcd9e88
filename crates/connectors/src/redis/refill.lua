-- Notes that a sink is writing lost keys again, or that it has finished.
-- KEYS[2]: a hash of such sinks. ARGV[2…]: this one and, unless it has finished, for how long the note holds.
if ARGV[3] then
  redis.call('HSET', KEYS[2], ARGV[2], '')
  redis.call('PEXPIREAT', KEYS[2], string.format('%d', server_time() + ARGV[3]))
else
  redis.call('HDEL', KEYS[2], ARGV[2])
end
return 1
