package postgres

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"
)

//go:embed role.sql
var roleQuery string

// RoleError refuses a role that could do harm in a read.
type RoleError struct {
	Role, Can string
	Remedy    string // with the SQL for it
}

func (e *RoleError) Error() string {
	return fmt.Sprintf("the role %s can %s, which a read-only transaction does not prevent", e.Role, e.Can)
}

const fittingRole = `make a role for hutch alone, store its password with hutch secret set, and name it in the grant:
CREATE ROLE hutch_agent LOGIN PASSWORD 'choose one';
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO hutch_agent;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO hutch_agent;`

// checkRole sets its own search path, since the client's options could put other tables and operators first.
func (c *Conn) checkRole(role string) error {
	c.addOwn("BEGIN READ ONLY", "SET LOCAL search_path = pg_catalog, pg_temp", "SET LOCAL jit = off", roleQuery, "ROLLBACK")
	a, err := c.sync(noPlace, nil)
	switch {
	case err != nil:
		return err
	case a.failure != nil:
		return fmt.Errorf("check what the role can do: %s", a.failure.Error())
	case len(a.row) != 3:
		return errors.New("check what the role can do: the server gave no answer")
	case a.row[0] == nil:
		c.settableSequence = string(a.row[2])
		return nil
	}
	refusal := &RoleError{Role: role, Can: string(a.row[0]), Remedy: fittingRole}
	if functions := a.row[1]; functions != nil {
		quoted := `"` + strings.ReplaceAll(role, `"`, `""`) + `"`
		refusal.Remedy = "take that away, and grant it again to the roles that need it:\n" +
			fmt.Sprintf("REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC, %s;", functions, quoted)
	}
	return refusal
}
