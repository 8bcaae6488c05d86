-- Name the attempts of a group that are still stored.
--
-- @reads_only
-- @arg id
--
-- Values: their numbers, in no order.
-- Outcomes: read

local c = load(args.id)
local attempts = replaced_attempts(c)
attempts[#attempts + 1] = c.attempt or nil
return reply('read', attempts)
