//! The plots: latency and bandwidth against size, and the ratio of each case.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::figures::{CURVE, Figures, LIBRARIES, ratio};

const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(228, 228, 228);
/// In the order of [`LIBRARIES`]. They stay apart for the colour-blind.
const COLOURS: [RGBColor; 5] = [
    RGBColor(153, 153, 153),
    RGBColor(204, 121, 167),
    RGBColor(0, 158, 115),
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
];

pub fn draw(figures: &Figures, folder: &Path) -> Result<()> {
    if figures.0.contains_key(CURVE) {
        let latency = folder.join("latency.svg");
        curves(figures, &latency, "One-way time (µs)", |_, time| time)?;
        let rate = |bytes, time| bytes / time / 1e3;
        curves(
            figures,
            &folder.join("bandwidth.svg"),
            "Bandwidth (GB/s)",
            rate,
        )?;
    }
    if figures.suites().next().is_some() {
        ratios(figures, &folder.join("ratios.svg"))?;
    }
    Ok(())
}

fn size_name(bytes: f64) -> String {
    let unit = (bytes.log2().round() as usize / 10).min(2);
    let count = bytes / (1 << (10 * unit)) as f64;
    format!("{count:.0} {}", ["B", "KiB", "MiB"][unit])
}

fn bounds(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, 0.0), |(low, high), it| {
        (low.min(it), high.max(it))
    })
}

/// Plots `value(bytes, microseconds)` of the ping-pong, for each library.
fn curves(figures: &Figures, path: &Path, axis: &str, value: fn(f64, f64) -> f64) -> Result<()> {
    let lines = LIBRARIES.map(|(key, _)| {
        let points = figures.0[CURVE].iter().filter_map(|(name, case)| {
            let bytes = name.split_once(':')?.1.parse().ok()?;
            Some((bytes, value(bytes, *case.get(key)?)))
        });
        points.collect::<Vec<(f64, f64)>>()
    });
    let (smallest, largest) = bounds(lines.iter().flatten().map(|point| point.0));
    let (low, high) = bounds(lines.iter().flatten().map(|point| point.1));
    let page = SVGBackend::new(path, (720, 420)).into_drawing_area();
    page.fill(&WHITE)?;
    let sizes = (smallest..largest).log_scale().base(16.0);
    let mut chart = ChartBuilder::on(&page)
        .caption("Ping-pong through shared memory", (FONT, 20))
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(64)
        .build_cartesian_2d(sizes, (low / 1.5..high * 1.5).log_scale())?;
    (chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID))
    .x_desc("Message size")
    .y_desc(axis)
    .label_style((FONT, 15))
    .x_label_formatter(&|&bytes| size_name(bytes))
    .y_label_formatter(&|value| format!("{}", *value as f32))
    .draw()?;
    for ((points, (key, name)), colour) in lines.into_iter().zip(LIBRARIES).zip(COLOURS) {
        let style = colour.stroke_width(if key == "ours" { 3 } else { 1 });
        if !points.is_empty() {
            (chart
                .draw_series(LineSeries::new(points, style))?
                .label(name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
    }
    (chart.configure_series_labels().label_font((FONT, 15)))
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .draw()?;
    Ok(page.present()?)
}

/// A bar for each case, from 1 to its ratio.
fn ratios(figures: &Figures, path: &Path) -> Result<()> {
    const LOWEST: f64 = 0.25;
    let bars: Vec<_> = (figures.suites())
        .flat_map(|(title, cases)| {
            (cases.iter()).map(move |(name, case)| (format!("{title}/{name}"), ratio(case)))
        })
        .collect();
    let (count, (_, high)) = (bars.len(), bounds(bars.iter().map(|bar| bar.1)));
    let page = SVGBackend::new(path, (720, 90 + 13 * count as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let across = (LOWEST..high.max(2.0) * 1.6).log_scale().base(2.0);
    let mut chart = ChartBuilder::on(&page)
        .caption("The best peer's time over oxmpi's", (FONT, 20))
        .margin(12)
        .x_label_area_size(24)
        .y_label_area_size(220)
        .build_cartesian_2d(across, count as f64 - 0.5..-0.5)?;
    (chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID))
    .disable_y_mesh()
    .y_labels(count + 1)
    .label_style((FONT, 13))
    .x_label_formatter(&|ratio| format!("{ratio}×"))
    .y_label_formatter(&|&row| {
        bars.get(row as usize)
            .map_or(String::new(), |it| it.0.clone())
    })
    .draw()?;
    for (row, &(_, ratio)) in bars.iter().enumerate() {
        let (row, colour) = (row as f64, COLOURS[if ratio < 1.0 { 0 } else { 4 }]);
        let corners = [(1.0, row - 0.38), (ratio.max(LOWEST), row + 0.38)];
        chart.draw_series([Rectangle::new(corners, colour.filled())])?;
        let place = (ratio.max(1.0) * 1.03, row - 0.38);
        chart.draw_series([Text::new(format!("{ratio:.2}"), place, (FONT, 12))])?;
    }
    Ok(page.present()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_plot_names_what_it_shows() {
        let folder = tempfile::tempdir().unwrap();
        draw(&super::super::figures::tests::sample(), folder.path()).unwrap();
        let plots = [
            ("latency", "4 KiB"),
            ("bandwidth", "Open MPI"),
            ("ratios", "small/halo:8"),
        ];
        for (name, text) in plots {
            let plot = std::fs::read_to_string(folder.path().join(format!("{name}.svg"))).unwrap();
            assert!(plot.contains(text), "{name}");
        }
    }
}
