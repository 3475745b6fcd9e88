-- Goes before each script of a sink, and ends it if it arrives after its deadline.
-- KEYS[1]: a key that nothing else uses. ARGV[1]: the deadline by this server's clock, or nothing.

-- An expiry tells the time, and needs no permission beyond those for writing rows, as TIME would.
local function server_time()
  redis.call('SET', KEYS[1], '', 'PX', 60000)
  local time = redis.call('PEXPIRETIME', KEYS[1]) - 60000
  redis.call('DEL', KEYS[1])
  return time
end

if ARGV[1] ~= '' and server_time() >= tonumber(ARGV[1]) then
  return redis.error_reply('LAPSED the write arrived after the lease on the state had run out')
end
