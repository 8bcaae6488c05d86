-- Read some of a cohort's texts, for the holder of its lease.
--
-- @arg id
-- @arg token
-- @arg names     JSON: fields of the texts
--
-- Values: those of the first few names. Ask again for the rest.
-- Outcomes: read, lost

local c = load(args.id)
if not holds(c, args.token) then return reply('lost') end

local values = read_some(c.texts, cjson.decode(args.names))
for _, value in ipairs(values) do
  if not value then -- an evicting Redis took the texts: the waiters find their slots gone, and submit them again
    proceed_when_full()
    erase(c)
    publish('finished', c.id)
    return reply('lost')
  end
end
return reply('read', values)
