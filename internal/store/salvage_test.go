package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
)

type fruit struct{ Fruit string }

var fruits = Holds[fruit](Declare("fruits"))

// churn changes some rows of two buckets.
func churn(db *bolt.DB, random *rand.Rand, changes int) {
	check(db.Update(func(tx *bolt.Tx) (err error) {
		for range changes {
			key := fmt.Sprintf("%060d", random.IntN(400))
			err = errors.Join(err, fruits.Put(tx, key, fruit{key}), Specs.Put(tx, key, map[string]string{"other": key}))
			err = errors.Join(err, fruits.In(tx).Delete(fmt.Appendf(nil, "%060d", random.IntN(400))))
		}
		return err
	}))
}

func TestSalvageTakesNoRowsOfAnotherBucketFromAnUnfinishedCommit(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	path := filepath.Join(dir, "hutch.db")
	db := must(Open(path))
	defer db.Close()
	for round := range 40 {
		churn(db, random, 1+random.IntN(40))
		check(Check(path))
		metaPages := must(os.ReadFile(path))[:2*pageSize]
		var root int
		check(db.View(func(tx *bolt.Tx) error { root = int(fruits.In(tx).RootPage()); return nil }))
		churn(db, random, 1+random.IntN(40))
		if root == 0 {
			continue
		}
		content, cut := must(os.ReadFile(path)), filepath.Join(dir, fmt.Sprint(round))
		copy(content, metaPages)
		clear(content[root*pageSize:][:pageSize])
		check(os.WriteFile(cut, content, 0o600))
		into := must(Create(cut + ".new"))
		must(Salvage(cut, into))
		check(errors.Join(into.View(func(tx *bolt.Tx) error {
			return fruits.In(tx).ForEach(func(_, value []byte) error {
				if !bytes.HasPrefix(value, []byte(`{"Fruit"`)) {
					t.Fatalf("round %d salvaged %s", round, value)
				}
				return nil
			})
		}), into.Close()))
	}
}

// withLargePages returns a database as a kernel with 16 KiB pages would have had it made, and where its branch page of writes is.
func withLargePages(t *testing.T, rows int) (path string, branch int) {
	path = filepath.Join(t.TempDir(), "hutch.db")
	db := must(bolt.Open(path, 0o600, &bolt.Options{PageSize: 16 << 10}))
	check(errors.Join(Prepare(db), db.Update(func(tx *bolt.Tx) (err error) {
		for i := range rows {
			err = errors.Join(err, Writes.Put(tx, fmt.Sprintf("%080d", i), i))
		}
		return errors.Join(err, Writes.In(tx).SetSequence(7))
	}), db.View(func(tx *bolt.Tx) error { branch = int(Writes.In(tx).RootPage()) << 14; return nil }), db.Close()))
	return path, branch
}

func TestLargePagesAreMadeSmall(t *testing.T) {
	path, _ := withLargePages(t, 5000)
	check(Repage(path))
	db := must(Open(path))
	defer db.Close()
	check(db.View(func(tx *bolt.Tx) error {
		if rows, sequence := Writes.In(tx).Stats().KeyN, Writes.In(tx).Sequence(); db.Info().PageSize != 4096 || rows != 5000 || sequence != 7 {
			t.Errorf("pages of %d bytes, %d rows, sequence %d", db.Info().PageSize, rows, sequence)
		}
		return nil
	}))
}

func TestAZeroedBlockWithinALargePageIsDamage(t *testing.T) {
	path, branch := withLargePages(t, 5000)
	content := must(os.ReadFile(path))
	clear(content[branch+4096:][:4096])
	check(os.WriteFile(path, content, 0o600))
	if err := Repage(path); !errors.Is(err, ErrDamaged) || !bytes.Equal(must(os.ReadFile(path)), content) {
		t.Errorf("got %v", err)
	}
}
