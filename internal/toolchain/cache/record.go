package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

// An entry's file is the SHA-256 of all that follows it, the key, the length of
// the label in four bytes, the label in JSON, and the payload. A hit does not
// parse the label.
const (
	keyAt    = sha256.Size
	lengthAt = keyAt + len(op.Key{})
	labelAt  = lengthAt + 4
)

// Origin tells people what an entry was made from.
type Origin struct {
	// Name is the program's, Compiler a name and version, and Target what the
	// code runs on.
	Name, Compiler, Target string
	// Inputs holds, by name, everything that the key covers, or a digest of it.
	Inputs map[string]string
}

type label struct {
	Origin
	Made time.Time
}

type record struct{ label, payload []byte }

func encode(key op.Key, origin Origin, made time.Time, payload []byte) []byte {
	text, _ := json.Marshal(label{origin, made}) // Strings and the present time always encode.
	data := make([]byte, keyAt, labelAt+len(text)+len(payload))
	data = binary.LittleEndian.AppendUint32(append(data, key[:]...), uint32(len(text)))
	data = append(append(data, text...), payload...)
	sum := sha256.Sum256(data[keyAt:])
	copy(data, sum[:])
	return data
}

func decode(key op.Key, data []byte) (record, bool) {
	if len(data) < labelAt || !bytes.Equal(data[keyAt:lengthAt], key[:]) {
		return record{}, false
	}
	n, rest := int64(binary.LittleEndian.Uint32(data[lengthAt:])), data[labelAt:]
	if n > int64(len(rest)) || sha256.Sum256(data[keyAt:]) != [sha256.Size]byte(data) {
		return record{}, false
	}
	return record{rest[:n], rest[n:]}, true
}
