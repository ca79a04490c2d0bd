package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// fill stores n distinct answers with each contestant, and returns the mean size of their JSON.
func (b *bench) fill(ctx context.Context, n, operations int, contestants ...contestant) (jsonBytes int, _ error) {
	// Flushing after each chunk keeps the write queue from overflowing.
	chunk := min(n, 20_000/(1+operations/medium))
	for first := 0; first < n; first += chunk {
		answers := make([]Record, min(chunk, n-first))
		for i := range answers {
			answers[i] = newRecord(first+i, operations)
			text, err := json.Marshal(answers[i])
			if err != nil {
				return 0, err
			}
			jsonBytes += len(text)
		}
		for _, c := range contestants {
			err := spread(ctx, 64, len(answers), func(ctx context.Context, i int) error { return c.save(ctx, keyOf(first+i), &answers[i]) })
			if err := errors.Join(err, c.flush(ctx)); err != nil {
				return 0, err
			}
		}
	}
	return jsonBytes / n, nil
}

// compact gives tables their own compression, since a flush always uses LZ4.
// A major compaction may pass over a lone file, and rewriting does not.
func (b *bench) compact(ctx context.Context, tables ...string) error {
	for _, command := range [][]string{{"flush"}, {"compact"}, {"upgradesstables", "--include-all-sstables"}} {
		if _, err := b.node.Nodetool(ctx, append(append(command, keyspace), tables...)...); err != nil {
			return err
		}
	}
	return nil
}

// diskBytes counts every file of a table: data, index, filter and the rest.
func (b *bench) diskBytes(table string) (total float64, _ error) {
	files, err := filepath.Glob(filepath.Join(b.node.DataDir(), keyspace, table+"-*", "*.*"))
	if len(files) == 0 {
		return 0, errors.Join(fmt.Errorf("table %s has no files", table), err)
	}
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return 0, err
		}
		total += float64(info.Size())
	}
	return total, nil
}

func (b *bench) disk(ctx context.Context) error {
	sizes := []struct {
		name              string
		count, operations int
		goal              float64
		jsonBytes         int
	}{{"small", 20_000, small, 0, 0}, {"medium", 10_000, medium, 0.75, 0}, {"large", 200, large, 0.75, 0}}
	var tables []string
	for i, size := range sizes {
		f, err := b.field(ctx, size.name, 0)
		if err != nil {
			return err
		}
		zstd, err := newByHand(ctx, b.tuned, size.name+"_zstd", "WITH compression = {'class': 'ZstdCompressor', 'chunk_length_in_kb': 8}")
		if err != nil {
			return err
		}
		if sizes[i].jsonBytes, err = b.fill(ctx, size.count, size.operations, f[0], f[2], zstd); err != nil {
			return err
		}
		tables = append(tables, size.name, size.name+"_json", size.name+"_zstd")
	}
	if err := b.compact(ctx, tables...); err != nil {
		return err
	}
	for i, size := range sizes {
		var each [3]float64
		for j := range each {
			total, err := b.diskBytes(tables[3*i+j])
			if err != nil {
				return err
			}
			each[j] = total / float64(size.count)
		}
		ratio := each[0] / each[1]
		fmt.Printf("\nDisk for each answer of %d B as JSON, after compaction\n", size.jsonBytes)
		fmt.Printf("  %-24s %10.0f B\n", "lastgood", each[0])
		fmt.Printf("  %-24s %10.0f B   lastgood takes %s\n", "by hand, defaults", each[1], verdict(ratio, size.goal, "at most", ratio <= size.goal))
		fmt.Printf("  %-24s %10.0f B   lastgood takes %s\n", "by hand, with Zstd", each[2], verdict(each[0]/each[2], 0, "", false))
	}
	return nil
}
