package guest

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

const sqlitePageSize = 4096

// sqliteFile returns a SQLite database of one table that fits in one page. A value is an int8, a string or bytes, and nil bytes are NULL.
// The format is described at https://sqlite.org/fileformat.html.
func sqliteFile(table string, columns []string, rows [][]any) ([]byte, error) {
	const headerSize, pages = 100, 2
	file := make([]byte, pages*sqlitePageSize)
	copy(file, "SQLite format 3\x00")
	binary.BigEndian.PutUint16(file[16:], sqlitePageSize)
	copy(file[18:], []byte{1, 1, 0, 64, 32, 32}) // no write-ahead log, no reserved bytes, and three fixed fractions
	const pageCount, schemaFormat, encoding = 28, 44, 56
	for offset, value := range map[int]uint32{pageCount: pages, schemaFormat: 4, encoding: 1} {
		binary.BigEndian.PutUint32(file[offset:], value)
	}
	schema := []any{"table", table, table, int8(pages), "CREATE TABLE " + table + " (" + strings.Join(columns, ", ") + ")"}
	return file, errors.Join(fillLeafPage(file[:sqlitePageSize], headerSize, [][]any{schema}), fillLeafPage(file[sqlitePageSize:], 0, rows))
}

// fillLeafPage writes a page's header at start, the rows' offsets after that, and the rows from the page's end backwards.
func fillLeafPage(page []byte, start int, rows [][]any) error {
	const tableLeaf, headerSize, largestRecord = 13, 8, sqlitePageSize - 35
	end := len(page)
	for i, row := range rows {
		record := sqliteRecord(row)
		cell := slices.Concat(sqliteVarint(len(record)), sqliteVarint(i+1), record)
		end -= len(cell)
		if end < start+headerSize+2*len(rows) || len(record) > largestRecord {
			return errors.New("the rows do not fit in one SQLite page")
		}
		copy(page[end:], cell)
		binary.BigEndian.PutUint16(page[start+headerSize+2*i:], uint16(end))
	}
	page[start] = tableLeaf
	binary.BigEndian.PutUint16(page[start+3:], uint16(len(rows)))
	binary.BigEndian.PutUint16(page[start+5:], uint16(end))
	return nil
}

func sqliteRecord(row []any) []byte {
	var types, values []byte
	for _, value := range row {
		serialType := 0 // NULL
		switch value := value.(type) {
		case int8:
			serialType, values = 1, append(values, byte(value))
		case string:
			serialType, values = 13+2*len(value), append(values, value...)
		case []byte:
			if value != nil {
				serialType, values = 12+2*len(value), append(values, value...)
			}
		}
		types = append(types, sqliteVarint(serialType)...)
	}
	size := len(types) + 1 // the header's size counts its own bytes
	size = len(types) + len(sqliteVarint(size))
	return slices.Concat(sqliteVarint(size), types, values)
}

func sqliteVarint(n int) []byte {
	encoded := []byte{byte(n & 0x7f)}
	for n >>= 7; n > 0; n >>= 7 {
		encoded = slices.Insert(encoded, 0, byte(n)|0x80)
	}
	return encoded
}
