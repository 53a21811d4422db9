//! Charts, as SVG inside a page.

use maud::{Html, html};
use plotters::coord::Shift;
use plotters::prelude::*;
use seqrec::data::files::as_text;
use seqrec::eval::Spread;

/// Small enough that its text can be read at a phone's width.
const SIZE: (u32, u32) = (420, 290);
const FONT: (&str, u32) = ("sans-serif", 16);
/// Each shows on a light page and on a dark one.
const COLOURS: [u32; 14] = [
    0x2f7ed8, 0xe8710a, 0x2ca05a, 0xd9404a, 0x9367d0, 0x17a8b8, 0xd45fb0, 0xa9a114, 0x8c6d52,
    0x7f8895, 0x7fb2f0, 0xf0b060, 0x85cf8a, 0xf09a9a,
];

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub struct Chart {
    pub title: String,
    pub x_name: String,
    pub content: Content,
}

pub enum Content {
    /// Named lines, with error bars where there is a spread. With `ticks`, an x is a place among those.
    Lines { series: Vec<(String, Vec<(f64, Spread)>)>, ticks: Vec<String> },
    /// A square of values from -1 to 1.
    Heat(Vec<Vec<f32>>),
}

fn colour(number: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[number % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// The least and the greatest of `values`, with a margin.
fn span(values: impl Iterator<Item = f64> + Clone) -> std::ops::Range<f64> {
    let low = values.clone().reduce(f64::min).unwrap_or(0.0);
    let high = values.reduce(f64::max).unwrap_or(0.0);
    let margin = if high > low { 0.06 * (high - low) } else { 0.5 };
    low - margin..high + margin
}

impl Chart {
    pub(super) fn drawn(&self) -> Html {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let (drawn, legend) = match &self.content {
            Content::Lines { series, ticks } => (self.lines(&area, series, ticks), &series[..]),
            Content::Heat(values) => (self.heat(&area, values), &[][..]),
        };
        drawn.and(area.present()).expect("drawing into a string does not fail");
        drop(area);
        html! {
            figure {
                figcaption { (as_text(&self.title)) }
                // Plotters escapes the text that it draws.
                div role="img" aria-label=(self.title) { (Html::from_already_escaped(svg)) }
                ul.legend { @for (n, (label, _)) in legend.iter().enumerate() {
                    @let swatch = format!("background: #{:06x}", COLOURS[n % COLOURS.len()]);
                    li { i style=(swatch) {} (as_text(label)) }
                } }
            }
        }
    }

    fn lines(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        series: &[(String, Vec<(f64, Spread)>)],
        ticks: &[String],
    ) -> Drawn {
        let ends =
            |Spread { mean, sd }: Spread| [-1.0, 1.0].map(|side| mean + side * sd.unwrap_or(0.0));
        let points = series.iter().flat_map(|(_, points)| points);
        let (xs, ys) = (
            span(points.clone().map(|point| point.0)),
            span(points.flat_map(|point| ends(point.1))),
        );
        let digits = (1.0 - (ys.end - ys.start).log10().floor()).clamp(0.0, 6.0) as usize;
        let mut chart = ChartBuilder::on(area)
            .margin(10)
            .x_label_area_size(42)
            .y_label_area_size(52)
            .build_cartesian_2d(xs, ys)?;
        let tick = |x: &f64| match ticks {
            _ if (x - x.round()).abs() > 1e-6 => String::new(),
            [] => format!("{:.0}", x.abs()),
            _ => ticks.get(x.round() as usize).map_or(String::new(), |tick| as_text(tick).into()),
        };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.12))
            .x_labels(if ticks.is_empty() { 7 } else { ticks.len() + 1 })
            .y_labels(7)
            .x_label_formatter(&tick)
            .y_label_formatter(&|y| format!("{y:.digits$}"))
            .label_style(FONT)
            .x_desc(&self.x_name)
            .draw()?;
        for (n, (_, points)) in series.iter().enumerate() {
            let line = points.iter().map(|&(x, y)| (x, y.mean));
            let dot = if points.len() < 12 { 3 } else { 0 };
            chart.draw_series(
                LineSeries::new(line, colour(n).filled().stroke_width(2)).point_size(dot),
            )?;
            // On a long line, bars at every point would hide it.
            let barred = points.iter().filter(|point| point.1.sd.is_some());
            chart.draw_series(barred.step_by(points.len().div_ceil(12).max(1)).map(
                |&(x, y)| {
                    let [low, high] = ends(y);
                    ErrorBar::new_vertical(x, low, y.mean, high, colour(n).filled(), 6)
                },
            ))?;
        }
        Ok(())
    }

    fn heat(&self, area: &DrawingArea<SVGBackend, Shift>, values: &[Vec<f32>]) -> Drawn {
        let mut chart = ChartBuilder::on(area)
            .margin(10)
            .margin_left(55)
            .margin_right(85)
            .x_label_area_size(42)
            .y_label_area_size(52)
            .build_cartesian_2d(0..values.len(), 0..values.len())?;
        let mut axes = chart.configure_mesh();
        axes.disable_mesh()
            .x_labels(5)
            .y_labels(5)
            .label_style(FONT)
            .x_desc(&self.x_name)
            .draw()?;
        let cells = values.iter().enumerate().flat_map(|(y, row)| {
            // Faint cells would only make the file larger.
            row.iter().enumerate().filter(|(_, value)| value.abs() >= 0.05).map(
                move |(x, &value)| {
                    let shade = colour(usize::from(value < 0.0))
                        .mix((value.abs() * 100.0).round() as f64 / 100.0);
                    Rectangle::new([(x, y), (x + 1, y + 1)], shade.filled())
                },
            )
        });
        chart.draw_series(cells).map(drop)
    }
}
