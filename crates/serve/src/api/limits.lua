-- Pours a request into a bucket that drains at a steady rate, if it fits. The time is Redis's.
-- A token bucket is the same thing seen from above: its tokens are the room that is left.
--
-- KEYS[1]  "level time"; an empty bucket has no key
-- ARGV: the capacity, the cost, and what drains per millisecond, all scaled to whole numbers
--
-- Returns whether it fitted, and the level before it.
local capacity, cost, drain = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local level, held = 0, redis.call('GET', KEYS[1])
if held then
  local last_level, last_time = string.match(held, '^(%d+) (%d+)$')
  -- A clock that steps back must not drain the same time twice.
  now = math.max(now, tonumber(last_time))
  level = math.max(0, last_level - (now - last_time) * drain)
end
if level + cost > capacity then
  return { 0, level }
end
local empty_at = now + math.ceil((level + cost) / drain)
redis.call('SET', KEYS[1], string.format('%d %d', level + cost, now), 'PXAT', string.format('%d', empty_at))
return { 1, level }
