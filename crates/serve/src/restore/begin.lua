-- Marks the slot as being restored, unless it is so already or needs nothing.
-- ARGV: a fresh token, and whether the caller has seen this Redis restored before.
-- Returns the mark, or nothing if the slot needs nothing.
if not state then
  -- A slot that changes servers while it is being restored keeps its state.
  state = mark and (string.match(mark, '^unknown') or string.match(mark, '^emptied') or 'replaced') or 'unknown'
  mark = table.concat({ state, server or '-', ARGV[1] }, ' ')
  redis.call('SET', KEYS[1], mark)
end
if state == 'unknown' and ARGV[2] == '1' then
  mark = 'emptied' .. string.match(mark, ' .*')
  redis.call('SET', KEYS[1], mark)
end
return state ~= 'restored' and mark
