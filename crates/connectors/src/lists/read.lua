-- Gives the edits that a reader has not seen, after the epoch and the place of the last one.
-- KEYS: the head, the order and the edits. ARGV: the reader's epoch and place, and how many it takes.
local epoch, last = unpack(redis.call('HMGET', KEYS[1], 'epoch', 'last'))
epoch, last = epoch or '', tonumber(last) or 0
local place = tonumber(ARGV[2])
if epoch ~= ARGV[1] or place > last then
  place = 0
end
local edits = {}
if place < last then
  local entries = redis.call('ZRANGEBYSCORE', KEYS[2], place + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[3])
  place = tonumber(entries[#entries]) or last
  for index = 1, #entries, 2 do
    edits[#edits + 1] = redis.call('HGET', KEYS[3], entries[index]) or nil
  end
end
return { epoch, place, last, edits }
