-- Writes each key in one step, unless it already lasts longer than the new value would, or a
-- reviewer has lifted it for the row's window. A hash that lasts longer still gets fields it lacks.
-- ARGV: the command (SET, HSET or ZADD), whether expiry times come from the rows, the time now, and
-- then for each key its expiry (0 for never), its row's window_end (or nothing), a count, and that
-- many arguments. Times are in epoch milliseconds.
-- KEYS: each key, followed by its lift marker if it has a window_end.
-- Returns the keys that hold another type, and so were not written.
local command, guarded, now = ARGV[1], ARGV[2] == '1', tonumber(ARGV[3])

-- Sends ARGV[first] to ARGV[last], `step` at a time. Returns false if the key holds another type.
local function write(verb, key, first, last, step)
  for from = first, last, step do
    local reply = redis.pcall(verb, key, unpack(ARGV, from, math.min(from + step - 1, last)))
    if type(reply) == 'table' and reply.err then
      if string.sub(reply.err, 1, 9) == 'WRONGTYPE' then
        return false
      end
      error(reply)
    end
  end
  return true
end

local at, next_key, refused = 4, 1, {}
while KEYS[next_key] do
  local key, expiry, window_end, count = KEYS[next_key], ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local lifted_through = window_end and tonumber(redis.call('GET', KEYS[next_key + 1]))
  local is_lifted = lifted_through and window_end <= lifted_through
  at, next_key = at + 3, next_key + (window_end and 2 or 1)
  -- -2 is no key. -1 is a key without expiry, which someone has set on purpose.
  local current = guarded and redis.call('PEXPIRETIME', key) or -2
  if not is_lifted and current ~= -1 and current <= tonumber(expiry) then
    -- The rows of one expiry may come in several writes.
    if command == 'ZADD' and current < tonumber(expiry) then
      redis.call('DEL', key)
    end
    -- Lua can unpack only so many values at once.
    if not write(command, key, at, at + count - 1, 1000) then
      table.insert(refused, key)
    elseif expiry ~= '0' then
      redis.call('PEXPIREAT', key, expiry)
    end
  elseif command == 'HSET' and current ~= -1 and tonumber(expiry) > now then
    if not write('HSETNX', key, at, at + count - 1, 2) then
      table.insert(refused, key)
    end
  end
  at = at + count
end
return refused
