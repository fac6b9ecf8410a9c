// Runs common operations through gomemcache. Arguments: PORT KEY_PREFIX.
// The version in Debian has no append or prepend.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

func assertEqual(actual, expected any) {
	if actual != expected {
		panic(fmt.Sprintf("expected %v, got %v", expected, actual))
	}
}

func must[T any](result T, err error) T {
	assertEqual(err, nil)
	return result
}

func main() {
	cache := memcache.New("127.0.0.1:" + os.Args[1])
	cache.Timeout = 10 * time.Second
	makeKey := func(name string) string { return os.Args[2] + name }
	makeItem := func(name, value string) *memcache.Item {
		return &memcache.Item{Key: makeKey(name), Value: []byte(value), Flags: 7, Expiration: 600}
	}

	_, err := cache.Get(makeKey("missing"))
	assertEqual(err, memcache.ErrCacheMiss)
	assertEqual(cache.Set(makeItem("a", "one\r\nEND\r\n")), nil)
	assertEqual(cache.Set(makeItem("b", "")), nil)
	assertEqual(len(must(cache.Get(makeKey("b"))).Value), 0)
	found := must(cache.GetMulti([]string{makeKey("a"), makeKey("missing"), makeKey("b")}))
	assertEqual(len(found), 2)
	assertEqual(string(found[makeKey("a")].Value), "one\r\nEND\r\n")
	assertEqual(found[makeKey("a")].Flags, uint32(7))

	assertEqual(cache.Set(makeItem("total", "0")), nil)
	for i := 0; i < 20; i++ {
		total := must(cache.Get(makeKey("total")))
		total.Value = []byte(strconv.Itoa(must(strconv.Atoi(string(total.Value))) + 1))
		assertEqual(cache.CompareAndSwap(total), nil)
		assertEqual(cache.CompareAndSwap(total), memcache.ErrCASConflict)
	}
	assertEqual(must(cache.Increment(makeKey("total"), 5)), uint64(25))
	assertEqual(must(cache.Decrement(makeKey("total"), 3)), uint64(22))

	assertEqual(cache.Add(makeItem("lock", "mine")), nil)
	assertEqual(cache.Add(makeItem("lock", "")), memcache.ErrNotStored)
	assertEqual(cache.Touch(makeKey("lock"), 600), nil)
	assertEqual(string(must(cache.Get(makeKey("lock"))).Value), "mine")
	assertEqual(cache.Delete(makeKey("lock")), nil)
	assertEqual(cache.Add(makeItem("lock", "yours")), nil)
	fmt.Println("ok")
}
