package report

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"math"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// curves keep each contender's look the same in every plot. ucx_perftest has none, since it does less with a large message.
var curves = []struct {
	contender harness.Contender
	name      string
	color     color.RGBA
	glyph     draw.GlyphDrawer
}{
	{harness.NetConn, "net.Conn", color.RGBA{213, 94, 0, 255}, draw.TriangleGlyph{}},
	{harness.CLoop, "C loop", color.RGBA{0, 0, 0, 255}, draw.PlusGlyph{}},
	{harness.Probe, "ucxrx Probe", color.RGBA{230, 159, 0, 255}, draw.SquareGlyph{}},
	{harness.Fixed, "ucxrx Grow (fits)", color.RGBA{0, 158, 115, 255}, draw.RingGlyph{}},
	{harness.Reserve, "ucxrx Reserve", color.RGBA{0, 114, 178, 255}, draw.CircleGlyph{}},
}

type chart struct {
	test              harness.Test
	transport         harness.Transport
	file, title, unit string
	field             func(harness.Sample) float64
}

var charts = []chart{
	{harness.Latency, harness.SHM, "latency-shm.svg", "One-way latency, shared memory", "µs", micros},
	{harness.Latency, harness.TCP, "latency-tcp.svg", "One-way latency, TCP on loopback", "µs", micros},
	{harness.Stream, harness.SHM, "bandwidth-shm.svg", "Bandwidth, shared memory", "MiB/s", bandwidth},
}

// savePlots draws into dir each chart for which several sizes were measured.
func savePlots(r compare.Results, dir string) (err error) {
	for _, c := range charts {
		figures := slices.DeleteFunc(slices.Clone(r.Figures), func(f compare.Figure) bool {
			return f.Test != c.test || f.Transport != c.transport || !compare.Usual(f.Entry)
		})
		if len(sizesOf(figures)) > 1 {
			err = errors.Join(err, c.draw(figures, r.UCX, dir))
		}
	}
	return err
}

func (c chart) draw(figures []compare.Figure, ucx, dir string) error {
	slices.SortFunc(figures, func(a, b compare.Figure) int { return cmp.Compare(a.Size, b.Size) })
	p := plot.New()
	p.Title.Text = fmt.Sprintf("%s, UCX %s", c.title, ucx)
	if slices.ContainsFunc(figures, func(f compare.Figure) bool { return len(f.On(harness.Far).Samples) > 0 }) {
		p.Title.Text += ", with rounds on far cores"
	}
	p.Title.Padding = vg.Inch / 10
	p.X.Label.Text, p.Y.Label.Text = "message size", c.unit
	p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{225}, color.Gray{225}
	p.Add(grid)
	// The legend goes where the curves leave room. Its text runs to the right
	// into free space, since a viewer's font may be wider than ours.
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, vg.Inch/8
	if c.test == harness.Stream {
		p.Legend.Top, p.Legend.XOffs = false, 3.5*vg.Inch
	}

	for _, curve := range curves {
		var points plotter.XYs
		for _, f := range figures {
			if f.Contender == curve.contender {
				points = append(points, plotter.XY{X: float64(f.Size), Y: f.Median(c.field)})
			}
		}
		if len(points) < 2 {
			continue
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, marks.Color, marks.Shape = curve.color, curve.color, curve.glyph
		p.Add(line, marks)
		p.Legend.Add(curve.name, line, marks)
	}

	var sizes plot.ConstantTicks
	for _, size := range sizesOf(figures) {
		sizes = append(sizes, plot.Tick{Value: float64(size), Label: harness.SizeWord(size)})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = sizes, plot.LogTicks{Prec: -1}
	p.X.Max *= 1.5
	p.Y.Min, p.Y.Max = math.Pow(10, math.Floor(math.Log10(p.Y.Min))), math.Pow(10, math.Ceil(math.Log10(p.Y.Max)))
	return p.Save(6.5*vg.Inch, 4*vg.Inch, filepath.Join(dir, c.file))
}

func sizesOf(figures []compare.Figure) (sizes []int) {
	for _, f := range figures {
		sizes = append(sizes, f.Size)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}
