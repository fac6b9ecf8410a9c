// Stores each line of standard input as a key. Arguments: HOST:PORT.
package main

import (
	"bufio"
	"log"
	"os"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

func main() {
	client := memcache.New(os.Args[1:]...)
	client.Timeout = 20 * time.Second
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if err := client.Set(&memcache.Item{Key: lines.Text(), Value: []byte("v")}); err != nil {
			log.Fatal(lines.Text(), err)
		}
	}
}
