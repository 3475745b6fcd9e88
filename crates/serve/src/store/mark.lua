-- Goes before each script that must know whether restrictions may be missing.
-- KEYS[1]: the mark of the script's slot, which is "state server token". See mark.rs.

local function may(...)
  local is_known, is_allowed = pcall(redis.acl_check_cmd, ...)
  return is_known and is_allowed
end

local replication = may('INFO') and redis.pcall('INFO', 'replication')
replication = type(replication) == 'string' and replication or ''
-- Changes when a server restarts and when a replica is promoted.
local server = string.match(replication, 'master_replid:(%x+)')

local mark = redis.call('GET', KEYS[1])
local state, marked_server = string.match(mark or '', '^(%l+) (%S+)')
if server and server ~= marked_server then
  state = nil
end
local is_trusted = state == 'restored' or state == 'assumed'
