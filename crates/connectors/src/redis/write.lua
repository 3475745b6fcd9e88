-- Writes each key in one step, unless it already lasts longer than the new value would, or a
-- reviewer has lifted it for the row's window.
-- ARGV: the command (SET, HSET or ZADD), whether expiry times come from the rows, and then for each
-- key its expiry in epoch milliseconds (0 for never), its row's window_end (or nothing), a count,
-- and that many arguments. KEYS: each key, followed by its lift marker if it has a window_end.
local command, guarded = ARGV[1], ARGV[2] == '1'
local at, next_key = 3, 1
while KEYS[next_key] do
  local key, expiry, window_end, count = KEYS[next_key], ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local lifted_through = window_end and tonumber(redis.call('GET', KEYS[next_key + 1]))
  local is_lifted = lifted_through and window_end <= lifted_through
  at, next_key = at + 3, next_key + (window_end and 2 or 1)
  -- -2 is no key. -1 is a key without expiry, which someone has set on purpose.
  local current = guarded and redis.call('PEXPIRETIME', key) or -2
  if not is_lifted and current ~= -1 and current <= tonumber(expiry) then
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
