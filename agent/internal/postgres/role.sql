-- Gives what the role can do in spite of a read-only transaction, the functions among that, and a sequence that it can set.
-- A role can become any that it is a member of.
WITH reach AS (
  SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
), functions AS (
  SELECT p.oid, p.proname
  FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
  WHERE (p.probin ~ '(^|/)(dblink|adminpack|http|pg_net|pg_background|pg_surgery)(\.so)?$'
    OR l.lanispl AND NOT l.lanpltrusted AND p.prorettype <> 'trigger'::regtype
    OR p.pronamespace = 'pg_catalog'::regnamespace AND p.proname IN (
      'lo_export', 'lo_import', 'pg_read_file', 'pg_read_binary_file', 'pg_reload_conf', 'pg_rotate_logfile', 'pg_promote', 'pg_switch_wal',
      'pg_backup_start', 'pg_start_backup', 'pg_wal_replay_pause', 'pg_replication_origin_advance', 'pg_stat_reset', 'pg_stat_reset_shared'))
    AND EXISTS (SELECT FROM reach r WHERE has_function_privilege(r.oid, p.oid, 'EXECUTE'))
    AND EXISTS (SELECT FROM reach r WHERE has_schema_privilege(r.oid, p.pronamespace, 'USAGE'))
), settable AS (
  SELECT c.oid FROM pg_class c, reach r
  WHERE CASE WHEN c.relkind = 'S' AND c.relpersistence <> 't' THEN c.relowner = r.oid OR has_sequence_privilege(r.oid, c.oid, 'UPDATE') END
  LIMIT 1
), reasons(rank, reason) AS (
  SELECT 1, 'act as a superuser' FROM reach WHERE rolsuper
  UNION SELECT 2, 'run programs or use files on the server' FROM reach
    WHERE rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files')
  UNION SELECT 3, 'signal other back ends' FROM reach
    WHERE rolname IN ('pg_signal_backend', 'pg_signal_autovacuum_worker') OR rolcanlogin AND rolname <> session_user
  UNION SELECT 4, 'change replication slots' FROM reach WHERE rolreplication
  UNION SELECT 5, 'create roles' FROM reach WHERE rolcreaterole
  -- Before version 16 a function can RESET transaction_read_only, and no rollback undoes setval.
  UNION SELECT 6, 'set sequences back' FROM settable WHERE current_setting('server_version_num')::int < 160000
  UNION SELECT 7, 'call ' || min(proname) FROM functions HAVING count(*) > 0
)
SELECT (SELECT reason FROM reasons ORDER BY rank LIMIT 1),
  (SELECT string_agg(oid::regprocedure::text, ', ') FROM (SELECT oid FROM functions ORDER BY proname LIMIT 200) listed
    WHERE (SELECT min(rank) FROM reasons) = 7),
  (SELECT oid::regclass::text FROM settable)
