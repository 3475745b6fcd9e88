-- Writes each key in one step, unless it already lasts longer than the new value would.
-- ARGV: the command (SET, HSET or ZADD), whether expiry times come from the rows, and then for each
-- key its expiry in epoch milliseconds (0 for never), a count, and that many arguments.
local command, guarded = ARGV[1], ARGV[2] == '1'
local at = 3
for _, key in ipairs(KEYS) do
  local expiry, count = ARGV[at], tonumber(ARGV[at + 1])
  at = at + 2
  -- -2 is no key. -1 is a key without expiry, which someone has set on purpose.
  local current = guarded and redis.call('PEXPIRETIME', key) or -2
  if current ~= -1 and current <= tonumber(expiry) then
    if command == 'ZADD' then
      redis.call('DEL', key)
    end
    -- Lua can unpack only so many values at once.
    for first = at, at + count - 1, 1000 do
      redis.call(command, key, unpack(ARGV, first, math.min(first + 999, at + count - 1)))
    end
    if expiry ~= '0' then
      redis.call('PEXPIREAT', key, expiry)
    end
  end
  at = at + count
end
return 0
