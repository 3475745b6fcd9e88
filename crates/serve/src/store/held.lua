-- Reads KEYS[2]. Returns whether its slot can be trusted, its value, and its expiry.
-- A key of another type counts like any that was set by hand.
local value = redis.pcall('GET', KEYS[2])
if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE', 1, true) then
  return value
end
return { is_trusted and 1 or 0, type(value) == 'table' and '' or value, redis.call('PEXPIRETIME', KEYS[2]) }
