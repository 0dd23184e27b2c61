// Package op describes work as plain data: ids, byte ranges, scalar bytes and program
// text. Nothing in it is changed after it is handed over, so it can be shared between
// goroutines and sent to another machine. [Executor] is whatever runs that work.
package op
