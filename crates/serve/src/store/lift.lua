-- Deletes a restriction and leaves the marker that keeps sinks from writing it again.
-- KEYS: the restriction and its marker.
-- ARGV: the window_end that the lift reaches to, the least expiry of the marker, and the value that
-- the reviewer saw, if there was one.
local held = redis.call('GET', KEYS[1])
if held and held ~= ARGV[3] then
  return 0
end
local through = math.max(tonumber(ARGV[1]), tonumber(redis.call('GET', KEYS[2])) or 0)
local expiry = math.max(tonumber(ARGV[2]), redis.call('PEXPIRETIME', KEYS[1]), redis.call('PEXPIRETIME', KEYS[2]))
redis.call('SET', KEYS[2], string.format('%d', through), 'PXAT', string.format('%d', expiry))
redis.call('DEL', KEYS[1])
return 1
