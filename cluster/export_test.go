package cluster

import "github.com/nats-io/nats.go/jetstream"

const QueueStream, ResultStream, FileStream = queueStream, "KV_" + resultBucket, "OBJ_" + fileBucket

func (c *Client) JetStream() jetstream.JetStream { return c.js }
