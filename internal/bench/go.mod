module github.com/lastgood/lastgood/internal/bench

go 1.26.0

replace github.com/lastgood/lastgood => ../..
