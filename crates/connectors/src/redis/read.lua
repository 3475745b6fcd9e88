-- Reads KEYS[1], whatever its type. ARGV[1] is the most fields that a hash may have.
-- Returns nothing if there is no such key, or else what it holds and then the contents: 'string'
-- and the value, or 'hash' and each field with its value. Anything else comes without contents.
local value = redis.pcall('GET', KEYS[1])
if not value then
  return {}
elseif type(value) == 'string' then
  return { 'string', value }
elseif not string.find(value.err, 'WRONGTYPE', 1, true) then
  return value
end
local kind = redis.call('TYPE', KEYS[1]).ok
if kind ~= 'hash' then
  return { kind }
elseif redis.call('HLEN', KEYS[1]) > tonumber(ARGV[1]) then
  return { 'hash of more than ' .. ARGV[1] .. ' fields' }
end
local fields = redis.call('HGETALL', KEYS[1])
table.insert(fields, 1, kind)
return fields
