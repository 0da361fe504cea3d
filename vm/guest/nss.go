package guest

import (
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/hutch/hutch/vm/internal/truststore"
)

// nssFolder holds a database in the format of NSS, from which Chromium takes the CAs that are not built in.
const nssFolder = "/etc/hutch/nssdb"

// nssObject is a PKCS #11 object: its attributes by number.
type nssObject map[uint32][]byte

// nssAttributes are the ranges of attributes that NSS may ask for. Older versions fail a query if one has no column.
var nssAttributes = [][2]uint32{
	{0, 4}, {0x10, 0x12}, {0x80, 0x90}, {0x100, 0x111}, {0x129, 0x129}, {0x170, 0x172}, {0x62c, 0x635},
	{0xce534351, 0xce534358}, {0xce534369, 0xce534374}, {0xce536351, 0xce536360}, {0xce5363b4, 0xce5363b5},
}

// writeNSSDatabase writes the database itself, since few images have NSS's tools.
func writeNSSDatabase(der []byte) error {
	ca, err := x509.ParseCertificate(der)
	if err != nil {
		return err
	}
	serial, err := asn1.Marshal(ca.SerialNumber)
	if err != nil {
		return err
	}
	const (
		class, token, private, label, value, certificateType, issuer, serialNumber = 0, 1, 2, 3, 0x11, 0x80, 0x81, 0x82
		subject, id                                                                = 0x101, 0x102
		serverAuth, clientAuth, codeSigning, email, stepUp, sha1Hash               = 0xce536358, 0xce536359, 0xce53635a, 0xce53635b, 0xce536360, 0xce5363b4

		certificateClass, trustClass = 1, 0xce534353
		trustedCA, mustVerify        = 0xce534352, 0xce534353
	)
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	digest := sha1.Sum(der)
	certificates, err := nssTable("nssPublic", nssObject{
		class: number(certificateClass), token: {1}, private: {0}, label: []byte(truststore.CAName), issuer: ca.RawIssuer, serialNumber: serial,
		certificateType: number(0), value: der, subject: ca.RawSubject, id: ca.SubjectKeyId,
	}, nssObject{
		class: number(trustClass), token: {1}, private: {0}, label: []byte(truststore.CAName), issuer: ca.RawIssuer, serialNumber: serial,
		sha1Hash: digest[:], stepUp: {0},
		serverAuth: number(trustedCA), clientAuth: number(mustVerify), codeSigning: number(mustVerify), email: number(mustVerify),
	})
	keys, keysErr := nssTable("nssPrivate")
	if err := errors.Join(err, keysErr); err != nil {
		return err
	}
	return errors.Join(replaceFile(nssFolder+"/cert9.db", certificates), replaceFile(nssFolder+"/key4.db", keys))
}

func nssTable(name string, objects ...nssObject) ([]byte, error) {
	columns := []string{"id"}
	rows := make([][]any, len(objects))
	for i := range rows {
		rows[i] = []any{int8(i + 1)}
	}
	for _, span := range nssAttributes {
		for attribute := span[0]; attribute <= span[1]; attribute++ {
			columns = append(columns, fmt.Sprintf("a%x", attribute))
			for i, object := range objects {
				rows[i] = append(rows[i], object[attribute])
			}
		}
	}
	return sqliteFile(name, columns, rows)
}
