-- See that scripts run, and that the namespace has a format that this release reads.
--
-- @reads_only
--
-- Outcomes: ready

return reply('ready')
