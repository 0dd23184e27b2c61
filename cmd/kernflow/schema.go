package main

import (
	"context"
	"io"

	"github.com/kernflow/kernflow/job"
)

func init() { register("schema", "Print the JSON Schema of job files, for editors.", &schemaCmd{}) }

type schemaCmd struct{}

func (*schemaCmd) Help() string {
	return `Example, with the line that points an editor at the result:

  kernflow schema > job.schema.json
  # yaml-language-server: $schema=job.schema.json`
}

func (*schemaCmd) Run(_ context.Context, out *console) error {
	_, err := io.WriteString(out.stdout, job.Schema)
	return err
}
